"""The fields of XLA's hlo.proto and xla_data.proto that it takes to add to a module.

jaxlib ships no classes for them. Fields that are not named here keep their bytes.
"""

from typing import Any

from google.protobuf import descriptor_pb2, message_factory

# Each field's number and type. A list is a repeated field.
_MESSAGES: dict[str, dict[str, tuple[int, str | list[str]]]] = {
    "Shape": {"element_type": (2, "int64"), "tuple_shapes": (4, ["Shape"]), "layout": (5, "bytes")},
    "Instruction": {
        "name": (1, "bytes"),
        "opcode": (2, "bytes"),
        "shape": (3, "Shape"),
        "parameter_number": (9, "int64"),
        "channel_id": (26, "int64"),
        "target": (28, "bytes"),
        "id": (35, "int64"),
        "operand_ids": (36, ["int64"]),
        "called_ids": (38, ["int64"]),
        "config": (43, "bytes"),
        "has_side_effect": (65, "bool"),
        "api_version": (77, "int64"),
    },
    "Computation": {
        "name": (1, "bytes"),
        "instructions": (2, ["Instruction"]),
        "id": (5, "int64"),
        "root_id": (6, "int64"),
    },
    "Partition": {"device_ids": (1, ["int64"])},
    "Assignment": {"partitions": (3, ["Partition"])},
    "Module": {
        "computations": (3, ["Computation"]),
        "entry_id": (6, "int64"),
        "assignment": (15, "Assignment"),
    },
}


def _classes(*wanted: str) -> list[Any]:
    file = descriptor_pb2.FileDescriptorProto(name="ferrule_hlo.proto", package="ferrule")
    for message, fields in _MESSAGES.items():
        described = file.message_type.add(name=message)
        for name, (number, given) in fields.items():
            kind, label = (given[0], "REPEATED") if isinstance(given, list) else (given, "OPTIONAL")
            typed = {"type_name": kind} if kind in _MESSAGES else {"type": f"TYPE_{kind.upper()}"}
            described.field.add(name=name, number=number, label=f"LABEL_{label}", **typed)
    classes = message_factory.GetMessages([file])
    return [classes[f"ferrule.{name}"] for name in wanted]


Shape, Instruction, Computation, Module = _classes("Shape", "Instruction", "Computation", "Module")
