"""Kubernetes manifests whose pods run `antics train` or `antics tune`."""

import dataclasses
import json
import re
from collections.abc import Sequence
from typing import Any

import yaml

from ..base.errors import ConfigError, Interrupted
from ..runs.storage import BUCKET_PREFIX
from .files import MOUNT, JobFiles
from .sweeps import Variant, short_hash

Object = dict[str, Any]  # JSON, which has no narrower type.
_MAX_OBJECT_BYTES = 1_400_000  # etcd takes 1.5 MiB.
_PORT = 2222
_RETRIES = 3
_SEARCH_PODS = 4
_INDEX = "JOB_COMPLETION_INDEX"
_QUANTITY = r"(?=[\d.]*[1-9])(\d+|\d*\.\d+)"
_FORMS = {
    "image": (r"\S+", "an image's name"),
    "name": (r"[a-z]([-a-z0-9]{0,43}[a-z0-9])?", "up to 45 lower-case letters, digits and dashes"),
    "cpu": (_QUANTITY + "m?", "a quantity such as 4 or 1500m"),
    "memory": (_QUANTITY + "([MGT]i?)", "a quantity such as 4Gi"),
    "service_account": (r"([a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?)?", "a Kubernetes service account"),
    "storage_secret": (r"([a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?)?", "the name of a Secret"),
}


@dataclasses.dataclass
class Job:
    """`flags` are those of `antics train`, but for the root, the gin files and the bindings."""

    image: str
    root_dir: str
    gin_files: Sequence[str]
    gin_params: Sequence[str]
    flags: Sequence[str]
    variants: Sequence[Variant]
    name: str
    cpu: str
    memory: str
    parallelism: int | None
    replicas: int
    spot: bool
    service_account: str
    deadline: int | None
    storage_secret: str = ""

    @property
    def is_search(self) -> bool:
        return any(flag.startswith("--search=") for flag in self.flags)

    def __post_init__(self) -> None:
        if not re.fullmatch(
            rf"{BUCKET_PREFIX}[a-z0-9][-_.a-z0-9]*[a-z0-9](/[^\r\n]*)?", self.root_dir
        ):
            raise ConfigError(
                f"--root_dir must be gs://bucket/path: '{self.root_dir}' would die with the pod."
            )
        self.root_dir = self.root_dir.rstrip("/")
        if not self.name:
            words = re.findall("[a-z0-9]+", self.root_dir.rpartition("/")[2].lower())
            self.name = "-".join(["antics", *words])[:36].rstrip("-")
            self.name += f"-{short_hash(self.root_dir)}"
        for field, (pattern, words_for_it) in _FORMS.items():
            if not re.fullmatch(pattern, value := getattr(self, field)):
                raise ConfigError(f"--{field} must be {words_for_it}, not '{value}'.")
        if self.replicas > 1 and self.parallelism:
            raise ConfigError("--parallelism cannot limit a run on --replicas: all run at once.")

    def manifest(self) -> str:
        files = JobFiles()
        arguments = [f"--gin_file={files.carry(name)}" for name in self.gin_files]
        arguments += [f"--gin_param={files.inline(text)}" for text in self.gin_params]
        arguments = [_literal(argument) for argument in (*arguments, *self.flags)]
        own_flags = [self._flags_of(variant, files) for variant in self.variants]
        if self.replicas > 1 or len(own_flags) == 1:
            by_name = {
                self._name_of(variant): [*arguments, *map(_literal, flags)]
                for variant, flags in zip(self.variants, own_flags, strict=True)
            }
        else:
            for index, flags in enumerate(own_flags):
                files.add(f"run-{index}.flags", "".join(f"{flag}\n" for flag in flags))
            by_name = {self.name: [*arguments, f"--flagfile={MOUNT}/run-$({_INDEX}).flags"]}
        # Named by its contents, so that another manifest cannot change a running Job's files.
        config_map = files.contents and f"{self.name}-{short_hash(json.dumps(files.contents))}"
        objects = []
        if config_map:
            objects += [
                self._object("v1", "ConfigMap", config_map, immutable=True, data=files.contents)
            ]
        for name, all_arguments in by_name.items():
            objects += self._network(name) if self.replicas > 1 else []
            objects.append(self._job(name, self._pod(name, all_arguments, config_map or None)))
        if (
            max(len(json.dumps(each, ensure_ascii=False).encode()) for each in objects)
            > _MAX_OBJECT_BYTES
        ):
            raise ConfigError("The bindings are too long for Kubernetes. Put them in a bucket.")
        return yaml.dump_all(objects, Dumper=_Dumper, sort_keys=False, width=1 << 20).rstrip()

    def _flags_of(self, variant: Variant, files: JobFiles) -> list[str]:
        return [
            f"--root_dir={'/'.join([self.root_dir, *variant.folders])}",
            *(f"--gin_file={files.carry(name)}" for name in variant.gin_files),
            *(f"--gin_param={binding}" for binding in variant.gin_params),
            *([] if variant.seed is None else [f"--seed={variant.seed}"]),
        ]

    def _name_of(self, variant: Variant) -> str:
        suffix = f"-{short_hash('/'.join(variant.folders))}" if len(self.variants) > 1 else ""
        return self.name + suffix

    def _object(self, version: str, kind: str, name: str, **fields: object) -> Object:
        labels = {"app.kubernetes.io/name": "antics", "app.kubernetes.io/instance": self.name}
        metadata = {"name": name, "labels": labels}
        return {"apiVersion": version, "kind": kind, "metadata": metadata, **fields}

    def _job(self, name: str, pod: Object) -> Object:
        spec: Object = {"backoffLimit": _RETRIES}
        on_bad_config = "FailJob"
        if self.replicas > 1:
            # No replica exits 0 before all is stored, and a straggler could never start alone.
            spec = _indexed(self.replicas, self.replicas) | {
                "backoffLimit": _RETRIES * self.replicas,
                "successPolicy": {"rules": [{"succeededCount": 1}]},
            }
        elif self.is_search:  # Each pod takes trials until the search is over.
            spec = _indexed(pods := self.parallelism or _SEARCH_PODS, pods)
            spec |= {"backoffLimit": _RETRIES * pods}
        elif (count := len(self.variants)) > 1:
            spec = _indexed(count, self.parallelism or count) | {"backoffLimitPerIndex": _RETRIES}
            on_bad_config = "FailIndex"
        rules = [
            {
                "action": "Ignore",
                "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}],
            },
            _on_exit(Interrupted.exit_status, "Ignore"),
            _on_exit(ConfigError.exit_status, on_bad_config),
        ]
        spec |= {"activeDeadlineSeconds": self.deadline} if self.deadline else {}
        spec |= {"podFailurePolicy": {"rules": rules}, "template": {"spec": pod}}
        return self._object("batch/v1", "Job", name, spec=spec)

    def _pod(self, name: str, arguments: list[str], config_map: str | None) -> Object:
        resources = {"cpu": self.cpu, "memory": self.memory}
        container: Object = {
            "name": "trainer",
            "image": self.image,
            "command": ["antics", "tune" if self.is_search else "train"],
            "args": arguments,
            "resources": {"requests": resources, "limits": dict(resources)},
            "securityContext": {
                "allowPrivilegeEscalation": False,
                "capabilities": {"drop": ["ALL"]},
            },
            "volumeMounts": [{"name": "shm", "mountPath": "/dev/shm"}],
        }
        pod: Object = {
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": 15 if self.spot else 30,
            "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
            "containers": [container],
            "volumes": [{"name": "shm", "emptyDir": {"medium": "Memory"}}],
        }
        if config_map:
            container["volumeMounts"].append(
                {"name": "files", "mountPath": MOUNT, "readOnly": True}
            )
            pod["volumes"].append({"name": "files", "configMap": {"name": config_map}})
        if self.replicas > 1 or len(self.variants) > 1:
            # Declared here, and first, because only earlier variables expand in later ones.
            path = "metadata.annotations['batch.kubernetes.io/job-completion-index']"
            container["env"] = [{"name": _INDEX, "valueFrom": {"fieldRef": {"fieldPath": path}}}]
        if self.replicas > 1:
            hosts = json.dumps([f"{name}-{index}.{name}:{_PORT}" for index in range(self.replicas)])
            task = f'{{"type": "worker", "index": $({_INDEX})}}'
            cluster = f'{{"cluster": {{"worker": {hosts}}}, "task": {task}}}'
            container["env"].append({"name": "TF_CONFIG", "value": cluster})
            pod["subdomain"] = name
        if self.storage_secret:
            secret = {"secretKeyRef": {"name": self.storage_secret, "key": "password"}}
            container["env"] = [{"name": "PGPASSWORD", "valueFrom": secret}]
        if self.spot:
            key = "cloud.google.com/gke-spot"
            pod["nodeSelector"] = {key: "true"}
            pod["tolerations"] = [
                {"key": key, "operator": "Equal", "value": "true", "effect": "NoSchedule"}
            ]
        if self.service_account:
            pod["serviceAccountName"] = self.service_account
        return pod

    def _network(self, name: str) -> list[Object]:
        """Names for the replicas, and a fence around their unauthenticated channel."""
        pods = {"batch.kubernetes.io/job-name": name}
        service = {
            "clusterIP": "None",
            "publishNotReadyAddresses": True,
            "selector": pods,
            "ports": [{"name": "collectives", "port": _PORT}],
        }
        peers = {"from": [{"podSelector": {"matchLabels": pods}}], "ports": [{"port": _PORT}]}
        fence = {
            "podSelector": {"matchLabels": pods},
            "policyTypes": ["Ingress"],
            "ingress": [peers],
        }
        return [
            self._object("v1", "Service", name, spec=service),
            self._object("networking.k8s.io/v1", "NetworkPolicy", name, spec=fence),
        ]


def _indexed(completions: int, parallelism: int) -> Object:
    return {"completionMode": "Indexed", "completions": completions, "parallelism": parallelism}


def _on_exit(status: int, action: str) -> Object:
    codes = {"containerName": "trainer", "operator": "In", "values": [status]}
    return {"action": action, "onExitCodes": codes}


def _literal(argument: str) -> str:
    """Kubernetes expands $(NAME) in arguments, and turns $$ into $."""
    return argument.replace("$", "$$")


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        # Kubernetes' parser takes more words for numbers and booleans than PyYAML, such as 1e3.
        ambiguous = re.fullmatch(r"[yYnN]|[-+.\d][\w.+-]*", text) and not text.startswith("--")
        style = "|" if "\n" in text else '"' if ambiguous else None
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)
