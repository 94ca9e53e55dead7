"""TLS, logins and ACLs."""

import pytest
from clients import PASSWORD, Kafka, hits
from confluent_kafka.admin import ScramMechanism
from program import DURABLE, Program, copy


def login(kafka: Kafka, user: str, mechanism: str = "SCRAM-SHA-256") -> str:
    trust = f"ssl_ca_location={kafka.cluster.certificate}"
    return f"security_protocol=SASL_SSL&{trust}&sasl_mechanism={mechanism}&sasl_username={user}"


def test_tls_needs_a_trusted_certificate(kafka: Kafka, program: Program) -> None:
    source, sink = kafka.topic(hits(range(5))), kafka.topic()
    untrusted = kafka.url(source, "security_protocol=SSL", "SSL")
    assert "certificate verify failed" in program.fails(*copy(untrusted))

    query = f"security_protocol=SSL&ssl_ca_location={kafka.cluster.certificate}"
    program.succeeds(*copy(kafka.url(source, query, "SSL"), kafka.url(sink, query, "SSL")), *DURABLE)
    assert kafka.numbers(sink) == list(range(5))


@pytest.mark.parametrize("bits", [256, 512])
def test_scram_needs_the_right_password(kafka: Kafka, program: Program, bits: int) -> None:
    source, sink, user = kafka.topic(hits(range(5))), kafka.topic(), kafka.user(ScramMechanism[f"SCRAM_SHA_{bits}"])
    kafka.allow(user, ("READ", "TOPIC", source), ("WRITE", "TOPIC", sink))
    arguments = copy(*(kafka.url(it, login(kafka, user, f"SCRAM-SHA-{bits}"), "SASL_SSL") for it in (source, sink)))
    program.environment["KAFKA_SASL_PASSWORD"] = "hunter2"
    log = program.fails(*arguments)
    assert "cannot log in" in log and "hunter2" not in log

    program.environment["KAFKA_SASL_PASSWORD"] = PASSWORD
    program.succeeds(*arguments)
    assert kafka.numbers(sink) == list(range(5))


def test_sasl_without_a_user_asks_for_one(kafka: Kafka, program: Program) -> None:
    source = kafka.url(kafka.topic(), "security_protocol=SASL_SSL", "SASL_SSL")
    assert "`sasl_username`" in program.fails(*copy(source))


def test_a_group_that_may_be_read_is_told_the_offsets(kafka: Kafka, program: Program) -> None:
    source, group, user = kafka.topic(hits(range(5))), kafka.name("group"), kafka.user()
    kafka.allow(user, ("READ", "TOPIC", source), ("READ", "GROUP", group))
    program.environment["KAFKA_SASL_PASSWORD"] = PASSWORD
    program.start(*copy(kafka.url(source, f"{login(kafka, user)}&group_id={group}", "SASL_SSL")), *DURABLE, "--follow")
    program.runs_until(lambda: kafka.group_offset(group, source) == 5)


@pytest.mark.parametrize("missing", range(6))
def test_a_missing_acl_is_named_and_granting_it_loses_nothing(kafka: Kafka, program: Program, missing: int) -> None:
    source, sink, markers, user = kafka.topic(hits(range(5))), kafka.topic(), kafka.name("markers"), kafka.user()
    rules = [
        ("READ", "TOPIC", source),
        ("WRITE", "TOPIC", sink),
        ("WRITE", "TRANSACTIONAL_ID", "flow-*"),
        ("CREATE", "TOPIC", markers),
        ("READ", "TOPIC", markers),
        ("WRITE", "TOPIC", markers),
    ]
    rule = rules.pop(missing)
    # Without Describe, which the others imply, a topic is refused before the missing right is ever needed.
    kafka.allow(user, *rules, ("DESCRIBE", "TOPIC", source), ("DESCRIBE", "TOPIC", sink))
    program.environment["KAFKA_SASL_PASSWORD"] = PASSWORD
    places = (kafka.url(it, login(kafka, user), "SASL_SSL") for it in (source, sink))
    arguments = [*copy(*places), *DURABLE, f"--kafka-marker-topic={markers}"]
    log = program.fails(*arguments)
    assert "authorization failed" in log.lower() and "ACL" in log and rule[2].rstrip("*") in log

    kafka.allow(user, rule)
    program.succeeds(*arguments)
    assert kafka.numbers(sink) == list(range(5))
