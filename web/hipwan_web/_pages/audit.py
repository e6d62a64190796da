from hipwan_web._pages.visitors import pages

blueprint = pages("audit")


@blueprint.get("/audit")
def index() -> str:
    raise NotImplementedError
