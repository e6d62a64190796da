from hipwan_web._pages.visitors import pages

blueprint = pages("firewall")


@blueprint.get("/firewall")
def index() -> str:
    raise NotImplementedError
