"""The whole network file, as text."""

import json

from flask import Response, render_template, url_for
from flask.typing import ResponseReturnValue

from hipwan_web._context import current_controller
from hipwan_web._pages.editing.fields import Field, Shape
from hipwan_web._pages.editing.forms import Form
from hipwan_web._pages.editing.review import Proposal
from hipwan_web._pages.editing.routing import STEPS, editor, editor_pages, large
from hipwan_web._pages.editing.snapshot import Entry
from hipwan_web._pages.visitors import visitor

blueprint = editor_pages("network_file", section="network_file")


@blueprint.get("/network-file")
def index() -> str:
    return render_template("network_file/index.html", file=current_controller().export())


@blueprint.get("/network-file/download")
def download() -> Response:
    file = current_controller().export()
    return Response(
        file.text,
        content_type="application/yaml; charset=utf-8",
        headers={"Content-Disposition": f'attachment; filename="hipwan-revision-{file.revision}.yaml"'},
    )


@blueprint.route("/network-file/edit", methods=STEPS)
@editor
@large
def edit() -> ResponseReturnValue:
    changes = current_controller().changes
    file = changes.export()

    def propose(typed: Entry) -> Proposal:
        # A browser does not keep line endings, so the file keeps those that it had.
        data = typed.get("text", "").replace("\n", "\r\n" if "\r\n" in file.text else "\n").encode()
        return Proposal(
            make=lambda terms: changes.apply(data, "the network file", author=visitor().name, terms=terms),
            then=url_for(".index"),
        )

    hint = "What the file leaves out is removed."
    return Form(
        title="Edit the network file",
        trail=[("Network file", url_for(".index"))],
        version=file,
        fields=[Field("text", "YAML or JSON", hint, shape=Shape(str, str, rows=24), decode=_decoded)],
        entry={"text": file.text},
        propose=propose,
    ).respond()


def _decoded(data: bytes) -> str:
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(error.encoding, "replace").count("\n") + 1
        raise ValueError(f"line {line} of the upload cannot be read; save the file as UTF-8") from None
