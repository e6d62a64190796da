from hipwan_web._pages.visitors import pages

blueprint = pages("networks")


@blueprint.get("/networks")
def index() -> str:
    raise NotImplementedError
