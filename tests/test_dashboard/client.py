"""A real dashboard process, and plain HTTP to it."""

import http.client
import re
from urllib.parse import urlencode, urlsplit

TOKEN = "the-token-of-these-tests"
BEARER = {"Authorization": f"Bearer {TOKEN}"}


def start_dashboard(site, **settings):
    """Returns the process, with its `link` as printed and its `url`."""
    settings = {"database_url": site.dsn, "dashboard_token": TOKEN, **settings}
    process = site.start("dashboard", "--port=0", **settings)
    process.link, process.url = printed_link(process)
    return process


def printed_link(process):
    process.says("Dashboard: ", 60)
    return re.search(r"((http://\S+?)/\S*)", process.output).groups()


class Client:
    """It follows no redirect and keeps no cookie."""

    def __init__(self, url):
        self.url = url

    def ask(self, path, headers=BEARER, form=None):
        """A POST if there is a `form`. The response has its `text`."""
        connection = http.client.HTTPConnection(urlsplit(self.url).netloc, timeout=30)
        try:
            if form is None:
                connection.request("GET", path, headers=headers)
            else:
                headers = headers | {"Content-Type": "application/x-www-form-urlencoded"}
                connection.request("POST", path, urlencode(form), headers)
            response = connection.getresponse()
            response.text = response.read().decode()
            return response
        finally:
            connection.close()

    def page(self, path, headers=BEARER):
        response = self.ask(path, headers)
        assert response.status == 200, response.text
        return response.text
