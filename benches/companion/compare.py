"""Sends the same requests to the examples and to upstream's Python SDK, and fails if their answers differ."""

import argparse
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool
from grpc_tools import protoc
from traffic import JOBS, Job
from worker import REFERENCE, companion, effects, pb

PROTO = Path(__file__).resolve().parents[2] / "flow-runtime" / "proto"


def shape(message: Any) -> dict[int, Any]:
    """All of a message type that reaches the wire. An error's attributes and causes are never sent."""
    return {
        field.number: (
            field.type,
            field.is_required,
            field.is_repeated,
            field.enum_type and sorted(field.enum_type.values_by_number),
            field.message_type and shape(field.message_type),
        )
        for field in message.fields
        if not (message.name == "TError" and field.number > 2)
    }


def methods(file: Any) -> dict[str, Any]:
    service = file.services_by_name["CompanionService"]
    return {it.full_name: (shape(it.input_type), shape(it.output_type)) for it in service.methods}


def compare_proto() -> None:
    with tempfile.TemporaryDirectory() as directory:
        compiled = Path(directory, "descriptors")
        protoc.main(["protoc", f"-I{PROTO}", f"-o{compiled}", "companion.proto"])
        file = descriptor_pb2.FileDescriptorSet.FromString(compiled.read_bytes()).file[0]
    ours = methods(descriptor_pool.DescriptorPool().AddSerializedFile(file.SerializeToString()))
    theirs = methods(pb.DESCRIPTOR)
    if different := [name for name in ours | theirs if ours.get(name) != theirs.get(name)]:
        sys.exit(f"companion.proto differs in {different}")
    print(f"companion.proto: {len(ours)} methods match")


def compare(kind: type[Job], program: Path, seeds: int) -> None:
    seen: Counter[str] = Counter()
    put = kind(0).put()
    with companion(REFERENCE, put) as python, companion([str(program)], put) as rust:
        for seed in range(seeds):
            job = kind(seed)
            for number in range(40):
                request = job.batch(job.rng.choice([1, 5, 100]))
                answers = [call(request.SerializeToString()) for call in (python, rust)]
                theirs, ours = (effects(request, answer) for answer in answers)
                if different := [part for part in theirs if theirs[part] != ours[part]]:
                    sys.exit(f"{job.example}: seed {seed}, batch {number} differs in {different}")
                # So each SDK reads states that the other wrote.
                job.commit(request, job.rng.choice(answers))
                seen.update({part: len(found) for part, found in ours.items()})
                seen["undistributed rows"] += sum(not row[-1] for row in ours["rows"])
    print(f"{kind.example}: all match: " + ", ".join(f"{count} {part}" for part, count in (+seen).items()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="where the examples' binaries are, such as target/release")
    parser.add_argument("--seeds", type=int, default=10)
    arguments = parser.parse_args()
    compare_proto()
    for kind in JOBS:
        compare(kind, arguments.directory / kind.example, arguments.seeds)


if __name__ == "__main__":
    main()
