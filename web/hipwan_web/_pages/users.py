from hipwan_web._pages.visitors import pages

blueprint = pages("users")


@blueprint.get("/users")
def index() -> str:
    raise NotImplementedError
