from hipwan_web._pages.visitors import pages

blueprint = pages("api_reference")


@blueprint.get("/api-reference")
def index() -> str:
    raise NotImplementedError
