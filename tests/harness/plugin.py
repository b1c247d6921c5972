"""`kubectl gpuslice`, through kubectl itself."""

import json

from .cluster import tool
from .waiting import until


def gpuslice(*arguments, check=True, given=None):
    return tool("kubectl", "gpuslice", *arguments, check=check, given=given)


def status(*arguments):
    return json.loads(gpuslice("status", "-o", "json", *arguments).stdout)


def explanations(*arguments, given=None):
    return json.loads(gpuslice("explain", "-o", "json", *arguments, given=given).stdout)["items"]


def explain(cluster, name, *arguments):
    """Waits until the pod's scheduler, or its kubelet, has had its say, and then asks once."""
    until(
        lambda: (it := cluster.pod(name)["status"]).get("conditions") or it["phase"] != "Pending",
        f"news of {name}",
    )
    (explanation,) = explanations(name, *arguments)
    return explanation


def groups(explanation):
    return {group["reason"]: group["nodes"] for group in explanation["nodeGroups"]}


class Doctor:
    def __init__(self, *arguments):
        result = gpuslice("doctor", "-o", "json", *arguments, check=False)
        assert result.stdout, result.stderr
        report = json.loads(result.stdout)
        self.status, self.notes = result.returncode, report["notes"]
        self.checks = {check["name"]: check for check in report["checks"]}
        # Events outlive a test's pods.
        self.findings = [
            {"check": check["name"], **finding}
            for check in report["checks"]
            for finding in check["findings"]
            if not finding["problem"].startswith("earlier, ")
        ]
        assert report["healthy"] == (self.status == 0)

    @property
    def verdict(self):
        """The exit status, and each finding's check, severity and object."""
        return self.status, [(each["check"], each["severity"], each["object"]) for each in self.findings]

    def finding(self, check):
        (found,) = (each for each in self.findings if each["check"] == check)
        return found


def grant(cleanup, user, resources, namespace=None):
    """Lets the user read those, in one namespace or in all."""
    kind, where = ("role", ["-n", namespace]) if namespace else ("clusterrole", [])
    tool("kubectl", "create", kind, user, *where, "--verb=get,list", f"--resource={resources}")
    tool("kubectl", "create", f"{kind}binding", user, *where, f"--{kind}={user}", f"--user={user}")
    cleanup.callback(tool, "kubectl", "delete", f"{kind},{kind}binding", user, *where)
    first = resources.split(",")[0]
    until(lambda: tool("kubectl", "auth", "can-i", "list", first, *where, f"--as={user}"))
