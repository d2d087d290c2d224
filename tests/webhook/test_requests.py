"""Calls that are not whole reviews."""

import http.client
import re
import ssl

from tests.rig.moorage import find_defects


def connect(webhook):
    context = ssl.create_default_context()
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return http.client.HTTPSConnection(re.search(r"the webhook is at (\S+)", webhook.log)[1], context=context)


def test_a_caller_that_hangs_up_midway_or_sends_nonsense_is_no_error(webhook):
    impatient = connect(webhook)
    impatient.request("POST", "/mutate", b"{", {"Content-Length": "100", "Expect": "100-continue"})
    # Now the handler is reading.
    assert impatient.sock.recv(100).startswith(b"HTTP/1.1 100")
    impatient.close()

    confused = connect(webhook)
    confused.request("POST", "/mutate", b"[]")
    with confused.getresponse() as response:
        assert (response.status, response.read()[:22]) == (400, b"not an AdmissionReview")
    confused.close()
    assert find_defects(webhook.log) == []
