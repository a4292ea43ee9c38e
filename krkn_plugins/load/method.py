from krkn_plugins.model.spec import Choice


class Method(Choice):
    GET = "GET"
    HEAD = "HEAD"
    POST = "POST"
    PUT = "PUT"
    PATCH = "PATCH"
    DELETE = "DELETE"
    OPTIONS = "OPTIONS"

    @property
    def only_reads(self) -> bool:
        return self in (Method.GET, Method.HEAD, Method.OPTIONS)
