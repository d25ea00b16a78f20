"""Enough of CloudFormation's evaluation to ask what a template does with given parameters."""

from functools import cache
from pathlib import Path

from cfnlint.decode import cfn_yaml

ROOT = Path(__file__).parent.parent
NO_VALUE = "AWS::NoValue"

OWN_QUICKWIT = {
    "QuickwitUrl": "http://searcher.quickwit:7280",
    "SubnetIds": ["subnet-0a1b2c3d", "subnet-4e5f6a7b"],
    "SecurityGroupIds": ["sg-0a1b2c3d"],
}
ATTACHED = {
    "VectorIndexArn": "arn:aws:s3vectors:us-east-1:123456789012:bucket/theirs/index/docs",
    "VectorLayout": "langchain-aws",
}


@cache
def load(name):
    return cfn_yaml.load(str(ROOT / name))


class Stack:
    """A reference to a resource, or to an attribute of one, evaluates to the resource's name."""

    def __init__(self, name="template.yaml", options=None, **parameters):
        self.template = load(name)
        self.options = options or {}
        self.parameters = {
            name: str(declared.get("Default")).split(",")
            if declared["Type"] == "CommaDelimitedList"
            else str(declared.get("Default"))
            for name, declared in self.template["Parameters"].items()
        } | parameters

    def refusals(self):
        return [
            assertion["AssertDescription"]
            for rule in self.template["Rules"].values()
            if self.evaluate(rule["RuleCondition"])
            for assertion in rule["Assertions"]
            if not self.evaluate(assertion["Assert"])
        ]

    def resources(self, kind=None):
        return {
            name: self.evaluate(resource)
            for name, resource in self.template["Resources"].items()
            if kind in (None, resource["Type"])
            and ("Condition" not in resource or self.holds(resource["Condition"]))
        }

    def properties(self, name):
        return self.resources()[name]["Properties"]

    def environment(self, function):
        shared = self.evaluate(self.template["Globals"]["Function"]["Environment"]["Variables"])
        return shared | self.properties(function).get("Environment", {}).get("Variables", {})

    def holds(self, condition):
        return self.evaluate(self.template["Conditions"][condition])

    def evaluate(self, node):
        if isinstance(node, list):
            return [item for item in map(self.evaluate, node) if item != NO_VALUE]
        if not isinstance(node, dict):
            return node
        if "Fn::If" in node:
            condition, yes, no = node["Fn::If"]
            return self.evaluate(yes if self.holds(condition) else no)
        match evaluated := {key: self.evaluate(value) for key, value in node.items()}:
            case {"Ref": name}:
                return self.parameters.get(name, name)
            case {"Fn::GetAtt": [name, *_]}:
                return name
            case {"Fn::FindInMap": [mapping, group, key]}:
                return self.options.get((group, key), self.template["Mappings"][mapping][group][key])
            case {"Fn::Equals": [left, right]}:
                return left == right
            case {"Fn::Not": [value]}:
                return not value
            case {"Fn::And": values}:
                return all(values)
            case {"Fn::Contains": [values, value]}:
                return value in values
            case {"Fn::EachMemberEquals": [values, value]}:
                return all(member == value for member in values)
        return evaluated
