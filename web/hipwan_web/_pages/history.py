from hipwan_web._pages.visitors import pages

blueprint = pages("history")


@blueprint.get("/history")
def index() -> str:
    raise NotImplementedError


@blueprint.post("/history/confirm")
def confirm() -> str:
    raise NotImplementedError
