# /// script
# dependencies = ["kubernetes-validate==1.37.0"]
# ///
"""Validates deploy/kubernetes/, refusing unknown fields and kinds.

Usage: uv run deploy/checks/kubernetes.py CRD
CRD is config/crd/bases/keda.sh_scaledobjects.yaml, from KEDA's repository.
"""

import sys
from pathlib import Path

import jsonschema
import kubernetes_validate
import yaml

VERSIONS = ("1.33", "1.37")


def closed(schema):
    """A cluster drops or refuses the fields that a CRD does not name."""
    if not isinstance(schema, dict):
        return schema
    strict = {"additionalProperties": False} if "properties" in schema else {}
    return strict | {key: closed(value) for key, value in schema.items()}


def validate(resource, custom):
    if schema := custom.get((resource["apiVersion"], resource["kind"])):
        jsonschema.validate(resource, schema)
    else:
        for version in VERSIONS:
            kubernetes_validate.validate(resource, version, strict=True)


def main(crd_file):
    crd = yaml.safe_load(Path(crd_file).read_text())["spec"]
    custom = {
        (f"{crd['group']}/{it['name']}", crd["names"]["kind"]): closed(
            it["schema"]["openAPIV3Schema"]
        )
        for it in crd["versions"]
    }
    paths = sorted((Path(__file__).parents[1] / "kubernetes").glob("*.yaml"))
    assert paths
    for path in paths:
        for resource in yaml.safe_load_all(path.read_text()):
            validate(resource, custom)
            try:
                validate(resource | {"spec": resource["spec"] | {"misspelt": 1}}, custom)
            except jsonschema.ValidationError:
                print(f"{path.name}: {resource['kind']} {resource['metadata']['name']} is valid")
            else:
                sys.exit(f"the schema of {resource['kind']} lets an unknown field pass")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
