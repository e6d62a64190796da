from hipwan_web._pages.visitors import pages

blueprint = pages("alarms")


@blueprint.get("/alarms")
def index() -> str:
    raise NotImplementedError
