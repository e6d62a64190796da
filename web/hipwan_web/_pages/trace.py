from hipwan_web._pages.visitors import pages

blueprint = pages("trace")


@blueprint.get("/trace")
def index() -> str:
    raise NotImplementedError
