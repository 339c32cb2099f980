"""All that a client can do, apart from the waiting."""

import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any, Literal, NotRequired, Required, TypedDict
from urllib.parse import quote

import httpx

from penchant.client.admin import Admin
from penchant.client.exchange import Call, Steps, exchange, given, to_json
from penchant.client.feedback import FeedbackQueue
from penchant.errors import Invalid
from penchant.replies import Accepted, Decision, Explanation, Prediction, Ranking

Features = Mapping[str, Any]
Id = str | int


class Request(TypedDict, total=False):
    """One of many. `thresholds` and `top_k` are for `decide_many`."""

    features: Required[Features]
    id: Id
    categories: list[str]
    key: Id
    thresholds: Mapping[str, float]
    top_k: int


class Item(TypedDict):
    id: Id
    category: NotRequired[str]
    features: NotRequired[Features]


class Caller[HttpT: (httpx.Client, httpx.AsyncClient)](Admin, ABC):
    """The methods that return steps become plain methods or coroutines in the two clients."""

    def __init__(
        self,
        url: str,
        model: str,
        *,
        api_key: str | None = None,
        timeout: float = 5.0,
        retries: int = 2,
        batch_size: int = 500,
        flush_seconds: float = 0.2,
        **httpx_options: Any,
    ) -> None:
        """`url` is the service's, as in http://localhost:8000. httpx gets any other options."""
        if not url.lower().startswith(("http://", "https://")):
            raise Invalid("`url` must start with http:// or https://")
        if retries < 0 or batch_size < 1 or flush_seconds <= 0:
            raise Invalid(
                "`batch_size` and `flush_seconds` must be above 0, and `retries` not below"
            )
        headers = httpx.Headers(httpx_options.pop("headers", None))
        headers["content-type"] = "application/json"
        if api_key:
            headers["authorization"] = f"Bearer {api_key.strip()}"
        self._path = f"/v1/models/{quote(model, safe='')}"
        self._retries, self._flush_seconds = retries, flush_seconds
        self._queue = FeedbackQueue(self._post_feedback, batch_size)
        self._http: HttpT = self._open(
            base_url=url, headers=headers, timeout=timeout, **httpx_options
        )
        for name in ("accept", "connection"):  # httpx's defaults say nothing, and cost CPU.
            if name not in headers:
                del self._http.headers[name]
        self._urls: dict[str, httpx.URL] = {}

    def click(self, id: Id, *categories: str, item: Id | None = None) -> None:
        """Queue a click on categories that `id` showed, or on an item that it ranked."""
        self._enqueue(_about(id, "clicked", categories, item))

    def shown(self, id: Id, *categories: str, item: Id | None = None) -> None:
        """Queue what was really shown, for a model that learns only from that."""
        self._enqueue(_about(id, "shown", categories, item))

    def label(
        self, features: Features, labels: Mapping[str, float], *, id: Id | None = None
    ) -> None:
        """Queue a labelled event. It gets an id if it has none, so that a retry counts once."""
        own_id = uuid.uuid4().hex if id is None else id
        self._enqueue({"id": own_id, "features": features, "labels": labels})

    def _predict(
        self,
        features: Features,
        *,
        id: Id | None = None,
        categories: list[str] | None = None,
        key: Id | None = None,
    ) -> Steps[Prediction]:
        """Each category's probability. With an `id`, clicks can follow."""
        body = given(features=features, id=id, categories=categories, key=key)
        return self._post("predict", body, Prediction)

    def _predict_many(self, requests: Iterable[Request]) -> Steps[list[Prediction]]:
        """Up to 10,000 predictions in one call."""
        return self._post("predict", list(requests), list[Prediction])

    def _decide(
        self,
        features: Features,
        *,
        id: Id | None = None,
        categories: list[str] | None = None,
        thresholds: Mapping[str, float] | None = None,
        top_k: int | None = None,
        key: Id | None = None,
    ) -> Steps[Decision]:
        """Probabilities, and which categories to show."""
        choice = given(categories=categories, thresholds=thresholds, top_k=top_k)
        return self._post("decide", given(features=features, id=id, key=key) | choice, Decision)

    def _decide_many(self, requests: Iterable[Request]) -> Steps[list[Decision]]:
        """Up to 10,000 decisions in one call."""
        return self._post("decide", list(requests), list[Decision])

    def _rank(
        self,
        features: Features,
        items: Iterable[Item],
        *,
        id: Id | None = None,
        top_k: int | None = None,
        key: Id | None = None,
    ) -> Steps[Ranking]:
        """The items, likeliest first, for a user with these features."""
        body = given(features=features, items=list(items), id=id, top_k=top_k, key=key)
        return self._post("rank", body, Ranking)

    def _explain(
        self,
        features: Features,
        *,
        categories: list[str] | None = None,
        by: Literal["feature", "term"] = "feature",
        key: Id | None = None,
    ) -> Steps[Explanation]:
        """Each feature's share of each category's logit."""
        body = given(features=features, categories=categories, by=by, key=key)
        return self._post("explain", body, Explanation)

    def _status(self) -> Steps[dict[str, Any]]:
        """What is being served, and how learning goes."""
        return exchange(Call("GET", self._path), dict[str, Any], self._retries)

    def _post[Result](self, route: str, body: Any, reply: type[Result]) -> Steps[Result]:
        return exchange(Call("POST", f"{self._path}/{route}", to_json(body)), reply, self._retries)

    def _post_feedback(self, events: bytes) -> Steps[Accepted]:
        return exchange(Call("POST", f"{self._path}/feedback", events), Accepted, self._retries)

    def _request(self, call: Call) -> httpx.Request:
        """As `build_request`, which would parse the URL and copy the cookies for every call."""
        http: httpx.Client | httpx.AsyncClient = self._http
        if call.path not in self._urls:
            self._urls[call.path] = http.build_request(call.method, call.path).url
        return httpx.Request(
            call.method,
            self._urls[call.path],
            headers=[*http.headers.multi_items(), *call.headers] if call.headers else http.headers,
            cookies=http.cookies,
            content=call.body,
            extensions={"timeout": http.timeout.as_dict()},
        )

    @abstractmethod
    def _open(self, **options: Any) -> HttpT:
        """Set up what this kind of client waits with."""

    @abstractmethod
    def _enqueue(self, event: dict[str, Any]) -> None:
        """Queue the event, and see that it is sent in the background."""


def _about(id: Id, field: str, categories: tuple[str, ...], item: Id | None) -> dict[str, Any]:
    if not (categories or item is not None) or not all(isinstance(one, str) for one in categories):
        raise Invalid("give categories, each as an argument of its own, or an `item`")
    return given(id=id, item=item) | {field: list(categories) or True}
