"""The network file's shape as JSON Schema, from the models that validate it."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core.core_schema import WithDefaultSchema

from hipwan_controller.intent._schema import NetworkFile


class _AsWritten(GenerateJsonSchema):
    def default_schema(self, schema: WithDefaultSchema) -> JsonSchemaValue:
        # Other defaults are held as parsed, such as 5000 for "5s", and the file would refuse that.
        if isinstance(schema.get("default"), str | bool):
            return super().default_schema(schema)
        return self.generate_inner(schema["schema"])


def json_schemas(ref_template: str) -> dict[str, Any]:
    """By name: `NetworkFile`, and each of its parts."""
    whole = NetworkFile.model_json_schema(ref_template=ref_template, schema_generator=_AsWritten)
    return {**whole.pop("$defs"), NetworkFile.__name__: whole}
