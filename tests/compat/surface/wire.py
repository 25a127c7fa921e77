"""The wire format: its calls, and the names, numbers and types of its fields and outcomes."""

from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto

from hushtally_proto.v1 import collector_pb2


def observe_wire():
    file = FileDescriptorProto.FromString(collector_pb2.DESCRIPTOR.serialized_pb)
    found = {}
    for service in file.service:
        found[f"{file.package}.{service.name}"] = [
            f"{call.name}({call.input_type}) returns {call.output_type}" for call in service.method
        ]
    for message in file.message_type:
        found[f"{file.package}.{message.name}"] = [_field(field) for field in message.field]
    for enum in file.enum_type:
        found[f"{file.package}.{enum.name}"] = [f"{v.name} = {v.number}" for v in enum.value]
    return found


def _field(field):
    kind = field.type_name or FieldDescriptorProto.Type.Name(field.type)
    repeated = "repeated " if field.label == FieldDescriptorProto.LABEL_REPEATED else ""
    return f"{repeated}{kind} {field.name} = {field.number}"
