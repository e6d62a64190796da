from hipwan_web._pages.visitors import pages

blueprint = pages("account")


@blueprint.get("/account")
def index() -> str:
    raise NotImplementedError
