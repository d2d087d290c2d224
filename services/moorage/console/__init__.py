"""A read-only JSON API and web pages over `query`.

`service` keeps the server in a process of its own, and `relay` gives it the log where the bus is in memory. `server`
takes a request through `access` and `limits` to one of the `routes`, whose answer is worked out from the `view` and the
`history`, and then passes `privacy`. The pages are in static/.
"""
