from hipwan_web._pages.visitors import pages

blueprint = pages("switches")


@blueprint.get("/switches")
def index() -> str:
    raise NotImplementedError
