import contextlib

import pytest
from kafka import KafkaAdminClient, KafkaConsumer, TopicPartition
from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    ACLResourcePatternType,
    ResourcePattern,
    ResourceType,
)

from fusion_worker.fusion.registry import installed
from fusion_worker.log.interface import TopicSpec
from fusion_worker.messages import Ranking
from fusion_worker.operations import topic_checks
from fusion_worker.operations.cluster_checks import cluster_findings
from fusion_worker.operations.doctor import examine
from fusion_worker.operations.inspection import TopicState
from fusion_worker.worker.topics import APPEND_TIME, ensure_worker_topics
from tests.broker import security
from tests.broker.cluster import Cluster
from tests.operations.commands import command
from tests.running import Deployment, free_port, wait_until

MATCHERS = ["face", "finger"]


def said(findings, level="problem"):
    return [" ".join(str(finding).split()) for finding in findings if finding.level == level]


def test_a_working_deployment_passes_and_its_faults_are_then_found(deployment, broker):
    topics = deployment.settings.topics
    worker = deployment.start().wait_ready()
    deployment.send([Ranking("p", name, ["x"]) for name in MATCHERS])
    deployment.wait_consumed()
    outcome = command("doctor", deployment.config)
    assert outcome.status == 0, outcome.out
    assert "workers: 1, homes: 1, lag: 0" in outcome.out
    assert outcome.out.endswith("0 problems, 1 warning\n")  # one broker holds one copy
    assert command("doctor", deployment.config, "--strict").status == 1

    worker.stop()
    deployment.send([Ranking("unread", name, ["x"]) for name in MATCHERS])
    assert (
        "workers: 0, homes: 1, lag: 2 offsets" in said(cluster_findings(deployment.settings), "warning")[-1]
    )

    with contextlib.closing(KafkaAdminClient(bootstrap_servers=broker.bootstrap_servers)) as admin:
        admin.delete_records({TopicPartition(topics.rankings, 0): 4})
    [problem] = said(cluster_findings(deployment.settings))
    assert "deleted records that no worker read" in problem


def test_another_application_in_the_group_is_named(deployment, broker):
    ensure_worker_topics(deployment.log, deployment.settings)
    options = {
        "bootstrap_servers": broker.bootstrap_servers,
        "group_id": deployment.name,
        "client_id": "gate",
    }
    with contextlib.closing(KafkaConsumer(deployment.settings.topics.results, **options)) as consumer:
        wait_until(lambda: consumer.poll(500) or consumer.assignment())
        [problem] = said(cluster_findings(deployment.settings))
    assert "is also used by gate" in problem


@pytest.mark.parametrize(
    ("topic", "config", "level", "text"),
    [
        ("rankings", {"retention.ms": "3600000"}, "problem", "for 60 min and needs 24 h"),
        ("rankings", {"retention.bytes": "1000000"}, "warning", "retention.bytes=-1"),
        ("rankings", {"message.timestamp.type": "CreateTime"}, "problem", "type=LogAppendTime"),
        ("rankings", {"cleanup.policy": "compact"}, "problem", "set cleanup.policy=delete"),
        ("results", {"retention.ms": "-1"}, "warning", "for ever"),
        ("results", {"max.message.bytes": "500"}, "problem", "may lose candidates"),
        ("results", {"unclean.leader.election.enable": "true"}, "problem", "enable=false"),
        ("dead_letters", {"max.message.bytes": "100000"}, "warning", "cannot be resent"),
        ("dead_letters", {"cleanup.policy": "compact"}, "problem", "refuses dead letters"),
    ],
)
def test_a_topics_fault_is_named_with_its_fix(deployment, topic, config, level, text):
    name = getattr(deployment.settings.topics, topic)
    deployment.log.create_topics([TopicSpec(name, 1, APPEND_TIME | config)])
    findings = list(cluster_findings(deployment.settings))
    [found] = [line for line in said(findings, level) if text in line]
    assert name in found
    assert len(said(findings)) == (level == "problem")


def test_a_window_longer_than_the_memorys_topic_is_a_problem(deployment):
    ensure_worker_topics(deployment.log, deployment.settings)
    deployment.configure(join={"remember_complete_seconds": 30 * 86400})
    [problem] = said(cluster_findings(deployment.settings))
    assert f"{deployment.name}.closed keeps records for 8 d and needs 30 d" in problem


def test_topics_that_could_not_be_created_come_with_commands(deployment):
    deployment.configure(kafka={"replication_factor": 3})
    problems = said(cluster_findings(deployment.settings))
    assert len(problems) == 9
    assert all(
        "INVALID_REPLICATION_FACTOR" in line and "kafka-topics.sh --create" in line for line in problems
    )


def test_a_new_cluster_is_left_untouched_and_its_faults_are_named(tmp_path):
    properties = {"transaction.state.log.replication.factor": 3, "group.min.session.timeout.ms": 6000}
    with (
        Cluster(secure=True, properties=properties) as cluster,
        Deployment(cluster, tmp_path, MATCHERS) as deployment,
        contextlib.closing(KafkaAdminClient(bootstrap_servers=cluster.bootstrap_servers)) as admin,
    ):
        findings = list(cluster_findings(deployment.settings))
        session, transactions = said(findings)
        assert "kafka.session_timeout_seconds" in session
        assert "set transaction.state.log.replication.factor=1" in transactions
        assert "until a worker creates them" in said(findings, "note")[0]
        assert admin.list_topics() == []

        ensure_worker_topics(deployment.log, deployment.settings)
        rankings = deployment.settings.topics.rankings
        pattern = ResourcePattern(ResourceType.TOPIC, rankings, ACLResourcePatternType.LITERAL)
        admin.create_acls([ACL("User:vendor", "*", ACLOperation.WRITE, ACLPermissionType.ALLOW, pattern)])
        login = {"security_protocol": "SASL_PLAINTEXT", "sasl_mechanism": "PLAIN", "sasl_username": "vendor"}
        login |= {"bootstrap_servers": cluster.servers("SASL"), "sasl_password": security.PASSWORDS["vendor"]}
        deployment.configure(kafka=login)
        wait_until(lambda: f"{rankings} fix: grant the workers' principal Read" in problems_of(deployment))
        problems = problems_of(deployment)
        assert problems.count("no right at all") == 8
        assert "ACLs on the transactional id" in problems
        assert "ACLs on the group" in problems


def problems_of(deployment):
    return "\n".join(said(cluster_findings(deployment.settings)))


def test_faults_of_settings_plugins_model_and_broker_are_all_reported(tmp_path, monkeypatch):
    monkeypatch.setattr(installed(), "problems", ["plugin 'x' could not be loaded"])
    config = tmp_path / "settings.toml"
    config.write_text(
        f'matchers = ["face"]\nkafka.bootstrap_servers = "127.0.0.1:{free_port()}"\n'
        'topics.rankings_format = "jsno"\nfusion.model = "absent.json"\n'
        'shadows = [{name = "next\\u001b[2J", strategy = "logistic"}]\n'
    )
    outcome = command("doctor", config)
    assert outcome.status == 1
    for text in (
        "did you mean 'json'",
        "plugin 'x'",
        "absent.json",
        "needs a model",
        "cannot connect to Kafka",
    ):
        assert text in outcome.out
    assert outcome.out.endswith("5 problems, 0 warnings\n")
    assert "\x1b" not in outcome.out

    config.write_text('matchers = ["face"]\n[join]\ntimeout = 5\n')
    [problem] = said(examine(config))
    assert "did you mean 'timeout_seconds'" in problem


@pytest.mark.parametrize(
    ("replicas", "in_sync", "leaderless", "least", "levels"),
    [
        (3, 3, 0, 2, []),
        (3, 3, 0, 1, ["warning"]),
        (3, 2, 0, 2, ["warning"]),
        (3, 1, 0, 2, ["problem"]),
        (3, 1, 1, 2, ["problem"]),
        (1, 1, 0, 2, ["problem"]),
    ],
)
def test_replication_in_a_cluster_of_three(replicas, in_sync, leaderless, least, levels):
    states = {"t": TopicState(4, replicas, in_sync, leaderless, frozenset())}
    findings = topic_checks.replication(states, {"t": {"min.insync.replicas": str(least)}}, 3)
    assert [finding.level for finding in findings] == levels
