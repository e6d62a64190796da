from hipwan_web._pages.visitors import pages

blueprint = pages("api_tokens")


@blueprint.get("/api-tokens")
def index() -> str:
    raise NotImplementedError
