import json
import tomllib

import pytest
import yaml

from fusion_worker.fusion.model import Model
from fusion_worker.fusion.options import parse_options
from fusion_worker.fusion.pipeline import Pipeline
from fusion_worker.fusion.recipe import Recipe, choose_model
from fusion_worker.fusion.registry import find_strategy
from fusion_worker.settings import Settings, load_settings
from tests.deploy.tools import DEPLOY, ROOT, alert_rules, attempt, dashboard, run

CHART = DEPLOY / "helm" / "fusion-worker"
EXAMPLE = ["--values", DEPLOY / "helm" / "example-values.yaml"]
SCALING = {"enabled": True, "authenticationRef": "kafka", "lagThreshold": 2_000_000}


def rendered(*arguments, **values):
    """The objects by kind. The settings' ConfigMap is under `settings`."""
    output = run(
        "helm", "template", "gate", CHART, "-n", "border", *arguments, "-f", "-", input=json.dumps(values)
    )
    objects = filter(None, yaml.safe_load_all(output))
    return {"settings" if "settings.toml" in one.get("data", ()) else one["kind"]: one for one in objects}


def pod_of(objects):
    return objects["Deployment"]["spec"]["template"]


def loaded(objects, folder):
    """The settings as the container gets them, with `folder` for its root."""
    spec = pod_of(objects)["spec"]
    [container] = spec["containers"]
    [volume] = [one for one in spec["volumes"] if "configMap" in one]
    assert volume["configMap"]["name"] == objects["settings"]["metadata"]["name"]
    [mount] = [one for one in container["volumeMounts"] if one["name"] == volume["name"]]
    assert "subPath" not in mount
    (mounted := folder / mount["mountPath"][1:]).mkdir(parents=True)
    for name, text in objects["settings"]["data"].items():
        (mounted / name).write_text(text)
    with pytest.MonkeyPatch.context() as patch:
        for variable in container["env"]:
            patch.setenv(variable["name"], variable["value"])
        return load_settings(folder / container["args"][-1][1:])


@pytest.mark.parametrize("values", [[], EXAMPLE])
def test_the_chart_lints_and_its_settings_load(values, tmp_path):
    run("helm", "lint", "--strict", CHART, *values)
    objects = rendered(*values)
    settings = loaded(objects, tmp_path)
    assert Pipeline(settings.recipe()).strategy.name == "reciprocal-rank"
    [container] = pod_of(objects)["spec"]["containers"]
    assert (settings.metrics.host, settings.metrics.port) == (
        "0.0.0.0",
        container["ports"][0]["containerPort"],
    )
    grace_seconds = pod_of(objects)["spec"]["terminationGracePeriodSeconds"]
    assert grace_seconds > 20 + 4 * settings.kafka.request_timeout_seconds


def test_numbers_lists_and_a_model_come_through_unchanged(tmp_path):
    model = choose_model(["fa.ce", 'fi"nger'], strategy="borda")
    model.save(tmp_path / "model.json")
    values = {
        "matchers": model.matchers,
        "kafka": {"bootstrap_servers": ["a:1", "b:2"]},
        "topics": {"inputs": [{"topic": "one", "matcher": "fa.ce"}, {"topic": "two", "format": "json"}]},
        "join": {"max_open_bytes": 268_435_457, "timeout_seconds": 0.25},
        "monitor": {"false_alarm_rate": 1e-9, "scan_starts": [1, 5]},
        "fusion": {"model": "model.json", "options": {"weights": {"fa.ce": 2, 'fi"nger': 0.5}}},
        "shadows": [{"name": "next", "strategy": "pos", "options": {"ranks": 3}}],
    }
    objects = rendered("--set-file", rf"files.model\.json={tmp_path / 'model.json'}", settings=values)
    settings = loaded(objects, tmp_path)
    for section in ("matchers", "kafka", "topics", "join", "monitor", "shadows"):
        assert getattr(settings, section) == getattr(Settings(**values), section)
    assert Model.load(settings.fusion.model) == model
    direct = choose_model(None, model=model, options=values["fusion"]["options"])
    assert Pipeline(settings.recipe()).model_hash == Pipeline(Recipe(model=direct)).model_hash
    assert parse_options(find_strategy("pos"), settings.shadows[0].options).ranks == 3


def test_only_a_change_that_needs_a_restart_replaces_the_pods():
    before = pod_of(rendered(*EXAMPLE))
    swap = {"fusion": {"strategy": "borda"}, "shadows": [{"name": "next", "strategy": "linear"}]}
    assert pod_of(rendered(*EXAMPLE, settings=swap, files={"model.json": "{}"})) == before
    assert pod_of(rendered(*EXAMPLE, settings={"join": {"timeout_seconds": 9}})) != before


def test_the_pod_is_locked_down_and_finds_its_secrets(tmp_path):
    objects = rendered(*EXAMPLE)
    for spec in (pod_of(objects)["spec"], objects["Pod"]["spec"]):
        [container] = spec["containers"]
        assert spec["securityContext"]["runAsNonRoot"]
        assert f"USER {spec['securityContext']['runAsUser']}:" in (ROOT / "Dockerfile").read_text()
        assert container["securityContext"]["readOnlyRootFilesystem"]
        assert not spec["automountServiceAccountToken"]
        assert [one["mountPath"] for one in container["volumeMounts"] if not one.get("readOnly")] == ["/tmp"]
    [secret] = [one["name"] for one in spec["volumes"] if "secret" in one]
    [mount] = [one["mountPath"] for one in container["volumeMounts"] if one["name"] == secret]
    assert str(loaded(objects, tmp_path).kafka.sasl_password_file.parent) == mount


def test_selectors_find_the_workers_and_not_the_doctor():
    objects = rendered(*EXAMPLE, podLabels={"team": "border"})
    for selector in (
        objects["Service"]["spec"]["selector"],
        objects["Deployment"]["spec"]["selector"]["matchLabels"],
        objects["PodDisruptionBudget"]["spec"]["selector"]["matchLabels"],
    ):
        assert selector.items() <= pod_of(objects)["metadata"]["labels"].items()
        assert not selector.items() <= objects["Pod"]["metadata"]["labels"].items()
    monitor = objects["ServiceMonitor"]["spec"]
    assert monitor["selector"]["matchLabels"].items() <= objects["Service"]["metadata"]["labels"].items()
    assert monitor["endpoints"][0]["port"] == objects["Service"]["spec"]["ports"][0]["name"]


def test_the_rules_watch_the_job_that_is_scraped(tmp_path):
    objects = rendered(*EXAMPLE)
    job = objects["ServiceMonitor"]["spec"]["endpoints"][0]["relabelings"][0]["replacement"]
    assert job == "border/gate-fusion-worker"
    spec = objects["PrometheusRule"]["spec"]
    expressions = {rule["alert"]: rule["expr"] for group in spec["groups"] for rule in group["rules"]}
    assert expressions == {
        name: rule["expr"].replace('"fusion-worker"', f'"{job}"') for name, rule in alert_rules().items()
    }
    (tmp_path / "rules.yml").write_text(yaml.safe_dump(spec))
    run("promtool", "check", "rules", tmp_path / "rules.yml")
    assert json.loads(objects["ConfigMap"]["data"]["fusion-worker.json"]) == dashboard()


@pytest.mark.parametrize("topics", [{}, {"rankings": "in"}, {"inputs": [{"topic": "one"}, {"topic": "two"}]}])
def test_scaling_watches_the_workers_own_group_and_inputs(topics, tmp_path):
    objects = rendered(*EXAMPLE, autoscaling=SCALING, settings={"topics": topics})
    settings = loaded(objects, tmp_path)
    assert "replicas" not in objects["Deployment"]["spec"]
    triggers = [trigger["metadata"] for trigger in objects["ScaledObject"]["spec"]["triggers"]]
    assert [one["topic"] for one in triggers] == [source.topic for source in settings.topics.all_inputs]
    assert {(one["consumerGroup"], one["bootstrapServers"], one["lagThreshold"]) for one in triggers} == {
        (settings.kafka.group_id, settings.kafka.bootstrap_servers, "2000000")
    }


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--set", "settings.kafka.bootstrap_servers=kafka:9092"], "set settings.matchers"),
        ([*EXAMPLE, "--set", "settings.kafka.sasl_password=hunter2"], "put it in existingSecret"),
        ([*EXAMPLE, "--set", "autoscaling.enabled=true"], "set autoscaling.authenticationRef"),
        (["--set", "prometheusRule.enabled=true"], "needs serviceMonitor"),
        (["--set", "replica=3"], "replica"),
    ],
)
def test_unsafe_or_mistyped_values_are_refused(arguments, message):
    done = attempt("helm", "template", CHART, *arguments)
    assert done.returncode
    assert message in done.stderr
    assert "hunter2" not in done.stderr


def test_the_chart_is_for_this_release():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version
