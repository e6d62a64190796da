"""The shape of a network file. What needs two places in the file to judge is left to the parser."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationInfo, model_validator

from hipwan_controller.intent._model import Role
from hipwan_controller.intent._problems import unsupported
from hipwan_controller.intent._values import Description, Endpoint, Interface, Name


def _not_yet(value: str) -> BeforeValidator:
    def refuse(given: object, info: ValidationInfo) -> object:
        if given == value:
            raise ValueError(unsupported(f'"{info.field_name}: {value}"'))
        return given

    return BeforeValidator(refuse)


_Names = Annotated[list[Name], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)]


class _Entry(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    unsupported_keys: ClassVar[tuple[str, ...]] = ()
    """Keys of the format that this version cannot honour."""

    @model_validator(mode="before")
    @classmethod
    def _blank_is_absent(cls, given: object) -> object:
        if isinstance(given, dict):
            fields = cls.model_fields
            return {key: value for key, value in given.items() if value is not None or key not in fields}
        return {} if given is None else given


class SwitchEntry(_Entry):
    unsupported_keys = ("link", "management")

    role: Role = Role.SPOKE
    endpoint: Endpoint | None = None
    hubs: _Names = []
    keying: Annotated[Literal["controller"], _not_yet("edge")] = "controller"
    description: Description = ""


class PortEntry(_Entry):
    unsupported_keys = ("vlan", "trunk", "rate_limit", "gateways", "routes", "mac_acl", "ip_acl")

    switch: _Names
    interface: Interface


class NetworkEntry(_Entry):
    unsupported_keys = ("mac_acl", "ip_acl")

    kind: Annotated[Literal["l2"], _not_yet("l3")] = "l2"
    topology: Annotated[Literal["hub-spoke"], _not_yet("mesh")] = "hub-spoke"
    description: Description = ""
    ports: list[PortEntry] = []


class NetworkFile(_Entry):
    unsupported_keys = ("firewall",)

    defaults: SwitchEntry = SwitchEntry()
    switches: dict[Name, SwitchEntry] | None = None
    networks: dict[Name, NetworkEntry] = {}
    lab: Any = None
