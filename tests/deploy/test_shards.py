"""The shards' manifests divide the scopes between them, and their commands run."""

import re
from collections import Counter
from contextlib import closing

import yaml

from tests.deploy import shipped
from tests.deploy.shipped import DEPLOY, of_kind, run
from tests.workers.oracle import stored
from tests.workers.pipeline import Pipeline
from tests.workers.shards import counted, events, labels, owner

NUMBERS = 1, 2, 3, 4


def test_a_shards_pods_are_the_usual_ones_with_a_spec_and_labels_of_their_own():
    deployments, usual = of_kind("Deployment", "shards"), of_kind("Deployment")
    selectors = {str(each["spec"]["selector"]) for each in deployments.values()}
    assert len(deployments) == len(selectors) == 8
    assert len(of_kind("PodMonitor", "shards")) == 1
    plain = yaml.safe_load_all(run("kustomize", "build", DEPLOY / "kubernetes/shards").stdout)
    assert {manifest["kind"] for manifest in plain} == {"ConfigMap", "Deployment"}

    for name, deployment in deployments.items():
        pod = deployment["spec"]["template"]["spec"]
        [container], (volume, *volumes) = pod["containers"], pod["volumes"]
        (mount, *mounts), (variable, *variables) = container["volumeMounts"], container["env"]
        [file] = of_kind("ConfigMap", "shards")[volume["configMap"]["name"]]["data"]
        assert mount["name"] == volume["name"]
        assert variable == {"name": "STREAM_NB_SPEC", "value": f"{mount['mountPath']}/{file}"}

        like = usual[re.sub(r"-\d-of-4$", "", name)]["spec"]["template"]["spec"]
        sources = like["containers"][0]["envFrom"][:1] + container["envFrom"][1:]
        rest = container | {"volumeMounts": mounts, "env": variables, "envFrom": sources}
        assert pod | {"volumes": volumes, "containers": [rest]} == like


def test_the_shards_commands_learn_and_score_each_record_once(
    kafka, own_redis, name, tmp_path, fork
):
    launches = shipped.kubernetes_launches("shards")
    with closing(Pipeline(kafka, own_redis().url, name, tmp_path)) as pipeline:
        pipeline.create_topics()
        pipeline.broker.send(pipeline.labels, labels(200))
        pipeline.broker.send(pipeline.events, events(40))
        topics = {topic: f"{name}.{topic}" for topic in ("labels", "events", "predictions")}
        ours = {
            "STREAM_NB_KAFKA": kafka,
            "STREAM_NB_STORE": pipeline.store,
            "STREAM_NB_SPEC": str(DEPLOY / "kubernetes/shards/common/spec.toml"),
            "STREAM_NB_METRICS_HOST": "127.0.0.1",
        }
        for role in "learner", "scorer":
            started = []
            for launch in (launches[f"{role}-{number}-of-4"] for number in NUMBERS):
                arguments = [topics.get(word, word) for word in launch.arguments]
                started.append(fork(*arguments, "--exit-when-idle", **launch.environment | ours))
            assert [process.wait() for process in started] == [0] * 4

        for number in NUMBERS:
            assert stored(pipeline.redis, f"tenants-{number}") == counted(labels(200), number, 4)
        made = Counter((p["id"], p["model"]) for p in pipeline.predictions())
        assert made == Counter((e["id"], f"tenants-{owner(e, 4)}") for e in events(40))
