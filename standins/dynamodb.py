"""DynamoDB's wire format, for the calls and expressions that the catalog uses, with the documented limits."""

import json
import threading
from bisect import bisect_right
from collections.abc import Mapping
from typing import Any

Json = dict[str, Any]
Table = dict[str, dict[str, Json]]  # partition key -> sort key -> item

MOST_KEYS = 100
MOST_ITEM_BYTES = 400 * 1024
MOST_TRANSACTION_BYTES = 4 * 1024 * 1024


class Refusal(Exception):
    def __init__(self, code: str, message: str, **fields: Any) -> None:
        self.body = {"__type": f"com.amazonaws.dynamodb.v20120810#{code}", "message": message, **fields}


class DynamoDbStandIn:
    def __init__(self) -> None:
        self.tables: dict[str, Table] = {}
        self.keys_per_read = MOST_KEYS  # lower it, and the other keys come back as UnprocessedKeys
        self._lock = threading.Lock()

    def handle(
        self, method: str, path: str, headers: Mapping[str, str], body: bytes
    ) -> tuple[int, dict[str, str], bytes]:
        operations = {
            "CreateTable": self._create,
            "DescribeTable": self._describe,
            "BatchGetItem": self._get,
            "TransactWriteItems": self._transact,
            "Query": self._query,
            "Scan": self._scan,
        }
        name = headers.get("x-amz-target", "").rpartition(".")[2]
        try:
            if name not in operations:
                raise Refusal("UnknownOperationException", name)
            with self._lock:
                status, reply = 200, operations[name](json.loads(body))
        except Refusal as refusal:
            status, reply = 400, refusal.body
        return status, {"content-type": "application/x-amz-json-1.0"}, json.dumps(reply).encode()

    def _table(self, name: str) -> Table:
        if name not in self.tables:
            raise Refusal("ResourceNotFoundException", "Requested resource not found")
        return self.tables[name]

    def _item(self, name: str, key: Json) -> Json | None:
        partition, sort = _key(key)
        return self._table(name).get(partition, {}).get(sort)

    def _create(self, request: Json) -> Json:
        if request["TableName"] in self.tables:
            raise Refusal("ResourceInUseException", "Table already exists")
        self.tables[request["TableName"]] = {}
        return {"TableDescription": self._describe(request)["Table"]}

    def _describe(self, request: Json) -> Json:
        self._table(request["TableName"])
        return {"Table": {"TableName": request["TableName"], "TableStatus": "ACTIVE"}}

    def _get(self, request: Json) -> Json:
        [(name, wanted)] = request["RequestItems"].items()
        keys = wanted["Keys"]
        _check_keys(keys)
        _require(wanted.get("ConsistentRead", False), "the stand-in serves consistent reads only")
        items = [item for key in keys[: self.keys_per_read] if (item := self._item(name, key))]
        left = keys[self.keys_per_read :]
        return {
            "Responses": {name: items},
            "UnprocessedKeys": {name: {**wanted, "Keys": left}} if left else {},
        }

    def _transact(self, request: Json) -> Json:
        actions = [entry for action in request["TransactItems"] for entry in action.items()]
        keys = [action.get("Key") or action["Item"] for _, action in actions]
        _check_keys(keys)
        sizes = [sum(len(name) + len(value["S"].encode()) for name, value in key.items()) for key in keys]
        _require(max(sizes) <= MOST_ITEM_BYTES, "Item size has exceeded the maximum allowed size")
        _require(sum(sizes) <= MOST_TRANSACTION_BYTES, "Transaction request cannot be larger than 4 MB")
        pairs = list(zip(actions, keys, strict=True))
        held = [_holds(action, self._item(action["TableName"], key)) for (_, action), key in pairs]
        if not all(held):
            reasons = [{"Code": "None" if ok else "ConditionalCheckFailed"} for ok in held]
            raise Refusal(
                "TransactionCanceledException", "Transaction cancelled", CancellationReasons=reasons
            )
        for (kind, action), key in pairs:
            table, (partition, sort) = self._table(action["TableName"]), _key(key)
            if kind == "Put":
                table.setdefault(partition, {})[sort] = action["Item"]
            elif kind == "Delete":
                table.get(partition, {}).pop(sort, None)
        return {}

    def _query(self, request: Json) -> Json:
        _require(request["KeyConditionExpression"] == "pk = :pk", "unknown key condition")
        partition = request["ExpressionAttributeValues"][":pk"]["S"]
        return self._page(request, [partition])

    def _scan(self, request: Json) -> Json:
        _require(request["FilterExpression"] == "begins_with(pk, :pk)", "unknown filter")
        page = self._page(request, list(self._table(request["TableName"])))
        prefix = request["ExpressionAttributeValues"][":pk"]["S"]
        # As on the service, the filter applies after the limit, so a page can be empty and not the last.
        return {**page, "Items": [item for item in page["Items"] if item["pk"]["S"].startswith(prefix)]}

    def _page(self, request: Json, partitions: list[str]) -> Json:
        table = self._table(request["TableName"])
        keys = sorted((partition, sort) for partition in partitions for sort in table.get(partition, {}))
        start = (
            bisect_right(keys, _key(request["ExclusiveStartKey"])) if "ExclusiveStartKey" in request else 0
        )
        items = [table[partition][sort] for partition, sort in keys[start : start + request["Limit"]]]
        if len(items) < request["Limit"]:
            return {"Items": items}
        return {"Items": items, "LastEvaluatedKey": {name: items[-1][name] for name in ("pk", "sk")}}


def _require(condition: bool, message: str) -> None:
    if not condition:
        raise Refusal("ValidationException", message)


def _key(item: Json) -> tuple[str, str]:
    partition, sort = item["pk"]["S"], item["sk"]["S"]
    _require(0 < len(partition.encode()) <= 2048 and 0 < len(sort.encode()) <= 1024, "Invalid key size")
    return partition, sort


def _check_keys(keys: list[Json]) -> None:
    _require(0 < len(keys) <= MOST_KEYS, f"Member must have length from 1 to {MOST_KEYS}")
    _require(len({_key(key) for key in keys}) == len(keys), "Provided list of item keys contains duplicates")


def _holds(action: Json, item: Json | None) -> bool:
    condition = action.get("ConditionExpression")
    if condition == "attribute_not_exists(pk)":
        return item is None
    if condition == "v = :v":
        return item is not None and item["v"] == action["ExpressionAttributeValues"][":v"]
    _require(condition is None, "unknown condition")
    return True
