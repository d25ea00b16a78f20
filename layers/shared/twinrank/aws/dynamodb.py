"""The catalog's rows in DynamoDB.

A key splits at its first slash into the partition key `pk` and the sort key `sk`, so documents
spread over all partitions while the rows that are listed together share one. `v` holds the JSON.
"""

import json
from collections.abc import Collection, Mapping

from twinrank import calls
from twinrank.aws.clients import Client
from twinrank.errors import BackendUnavailable
from twinrank.models import Json
from twinrank.settings import Settings

KEYS_PER_READ = 100
PAGE = 1000


class DynamoTable:
    def __init__(self, settings: Settings) -> None:
        settings.require("catalog_table")
        self._name = settings.catalog_table
        self._client = Client("dynamodb")

    def create(self) -> None:
        try:
            self._check_ready()
        except BackendUnavailable as error:
            if error.reason.startswith("ResourceNotFoundException"):
                self._create()
            elif not error.retryable:
                raise
            calls.retry(self._check_ready, attempts=10, first_pause=0.1)

    def get(self, keys: Collection[str]) -> dict[str, Json]:
        rows: dict[str, Json] = {}
        waiting = [_key(key) for key in set(keys)]
        while waiting:
            asked, waiting = waiting[-KEYS_PER_READ:], waiting[:-KEYS_PER_READ]
            request = {self._name: {"Keys": asked, "ConsistentRead": True}}
            reply = self._client.call("batch_get_item", RequestItems=request)
            rows |= _rows(reply["Responses"].get(self._name, []))
            # An unprocessed key says nothing about its row, so it is never taken for an absent one.
            left = reply.get("UnprocessedKeys", {}).get(self._name, {}).get("Keys", [])
            if len(left) == len(asked):
                raise BackendUnavailable("dynamodb", "no key was processed", retryable=True)
            waiting += left
        return rows

    def swap(self, expected: Mapping[str, Json | None], new: Mapping[str, Json | None]) -> bool:
        actions = []
        for key in {**expected, **new}:
            action: Json = {"TableName": self._name, **(_condition(expected[key]) if key in expected else {})}
            if (row := new.get(key)) is not None:
                actions.append({"Put": {**action, "Item": {**_key(key), "v": _value(row)}}})
            else:
                actions.append({"Delete" if key in new else "ConditionCheck": {**action, "Key": _key(key)}})
        try:
            self._client.call("transact_write_items", TransactItems=actions)
        except BackendUnavailable as error:
            reasons = getattr(error.__cause__, "response", {}).get("CancellationReasons", [])
            codes = {reason["Code"] for reason in reasons} - {"None"}
            if not codes:
                raise
            if codes & {"ConditionalCheckFailed", "TransactionConflict"}:
                return False
            reason = f"transaction cancelled: {', '.join(sorted(codes))}"
            raise BackendUnavailable("dynamodb", reason, retryable="ValidationError" not in codes) from error
        return True

    def page(self, prefix: str, cursor: str | None) -> tuple[dict[str, Json], str | None]:
        request: Json = {"TableName": self._name, "ConsistentRead": True, "Limit": PAGE}
        if cursor:
            request["ExclusiveStartKey"] = _key(cursor)
        request["ExpressionAttributeValues"] = {":pk": _key(prefix)["pk"]}
        if prefix.endswith("/"):
            reply = self._client.call("query", KeyConditionExpression="pk = :pk", **request)
        else:
            reply = self._client.call("scan", FilterExpression="begins_with(pk, :pk)", **request)
        last = reply.get("LastEvaluatedKey")
        return _rows(reply["Items"]), _name(last) if last else None

    def _check_ready(self) -> None:
        if self._client.call("describe_table", TableName=self._name)["Table"]["TableStatus"] == "CREATING":
            raise BackendUnavailable("dynamodb", "the table is still being created", retryable=True)

    def _create(self) -> None:
        try:
            self._client.call(
                "create_table",
                TableName=self._name,
                BillingMode="PAY_PER_REQUEST",
                AttributeDefinitions=[{"AttributeName": name, "AttributeType": "S"} for name in ("pk", "sk")],
                KeySchema=[
                    {"AttributeName": "pk", "KeyType": "HASH"},
                    {"AttributeName": "sk", "KeyType": "RANGE"},
                ],
            )
        except BackendUnavailable as error:
            if not error.reason.startswith("ResourceInUseException"):  # another process made it first
                raise


def _key(key: str) -> Json:
    partition, slash, rest = key.partition("/")
    return {"pk": {"S": partition}, "sk": {"S": slash + rest or "-"}}  # a key attribute cannot be empty


def _name(item: Json) -> str:
    return str(item["pk"]["S"] + item["sk"]["S"].removeprefix("-"))


def _value(row: Json) -> Json:
    """Equal rows give equal text, which is what a condition compares."""
    return {"S": json.dumps(row, sort_keys=True, separators=(",", ":"))}


def _condition(row: Json | None) -> Json:
    if row is None:
        return {"ConditionExpression": "attribute_not_exists(pk)"}
    return {"ConditionExpression": "v = :v", "ExpressionAttributeValues": {":v": _value(row)}}


def _rows(items: list[Json]) -> dict[str, Json]:
    return {_name(item): json.loads(item["v"]["S"]) for item in items}
