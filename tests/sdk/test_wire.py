"""The SDK's own codec, held to proto/control.proto and to Google's implementation."""

import random
import subprocess

import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from sdk.helpers import CHECKOUT
from trapbox import _wire

RANGES = {
    "int32": (-(2**31), 2**31 - 1),
    "int64": (-(2**63), 2**63 - 1),
    "uint32": (0, 2**32 - 1),
    "uint64": (0, 2**64 - 1),
    "enum": (0, 1),
}


@pytest.fixture(scope="module")
def official(tmp_path_factory):
    described = tmp_path_factory.mktemp("proto") / "control.pb"
    subprocess.run(["protoc", "-I", CHECKOUT / "proto", "-o", described, "control.proto"], check=True)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(descriptor_pb2.FileDescriptorSet.FromString(described.read_bytes()).file[0])
    return pool


def type_name(field):
    if field.message_type:
        return field.message_type.name
    return descriptor_pb2.FieldDescriptorProto.Type.Name(field.type).removeprefix("TYPE_").lower()


def test_every_field_and_constant_is_as_the_proto_has_it(official):
    for message, fields in _wire.FIELDS.items():
        known = official.FindMessageTypeByName(f"trapbox.{message}").fields_by_name
        for name, field in fields.items():
            theirs = known[name]
            assert field == (theirs.number, name, type_name(theirs), theirs.label == theirs.LABEL_REPEATED)
    for enum, constants in _wire.ENUMS.items():
        values = official.FindEnumTypeByName(f"trapbox.{enum}").values_by_name
        assert constants == {name: values[name].number for name in constants}


def random_value(rng, official, kind):
    if kind in RANGES:
        return rng.choice([*RANGES[kind], rng.randint(*RANGES[kind])])
    if kind in _wire.FIELDS:
        return random_message(rng, official, kind)
    text = "".join(rng.choices("a\0é€😀", k=rng.choice([0, 1, 200])))
    return {"bool": rng.random() < 0.5, "string": text, "bytes": rng.randbytes(len(text))}[kind]


def random_message(rng, official, message):
    known = official.FindMessageTypeByName(f"trapbox.{message}").fields_by_name
    fields = list(_wire.FIELDS[message].values())
    alternatives = [field for field in fields if known[field.name].containing_oneof]
    chosen = [field for field in fields if field not in alternatives and rng.random() < 0.7]
    return {
        field.name: [random_value(rng, official, field.type) for _ in range(rng.randrange(3))]
        if field.repeated
        else random_value(rng, official, field.type)
        for field in chosen + rng.sample(alternatives, bool(alternatives))
    }


def assert_same(ours, theirs):
    for name, value in vars(ours).items():
        other = getattr(theirs, name)
        if value is None:
            assert not theirs.HasField(name)
            continue
        repeated = isinstance(value, (list, tuple))
        for mine, its in zip(value, other, strict=True) if repeated else [(value, other)]:
            if isinstance(mine, _wire.Message):
                assert_same(mine, its)
            else:
                assert mine == its


@pytest.mark.parametrize("message", ["Request", "Response"])
def test_random_messages_mean_the_same_to_both(official, message):
    rng = random.Random(1)
    described = official.FindMessageTypeByName(f"trapbox.{message}")
    kind = message_factory.MessageFactory(official).GetPrototype(described)
    for _ in range(400):
        values = random_message(rng, official, message)
        theirs = kind(**values)
        assert kind.FromString(bytes(_wire.encode(message, values))) == theirs
        assert_same(_wire.decode(message, memoryview(theirs.SerializeToString())), theirs)


def test_fields_of_a_newer_server_are_skipped():
    unknown = b"\xf8\x07\x01" + b"\xf9\x07" + bytes(8) + b"\xfa\x07\x02hi" + b"\xfd\x07" + bytes(4)
    assert _wire.decode("Response", memoryview(unknown + b"\x08\x07")).id == 7


def test_damaged_messages_raise_only_value_error(official):
    rng, refused = random.Random(2), 0
    for _ in range(1000):
        data = _wire.encode("Response", random_message(rng, official, "Response"))
        data[rng.randrange(len(data))] = rng.randrange(256)
        try:
            _wire.decode("Response", memoryview(data[: rng.choice([len(data), rng.randrange(len(data))])]))
        except ValueError:
            refused += 1
    assert refused > 100
