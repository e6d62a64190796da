from hipwan_web._pages.visitors import pages

blueprint = pages("find")


@blueprint.get("/find")
def index() -> str:
    raise NotImplementedError
