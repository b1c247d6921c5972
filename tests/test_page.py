"""The status page in a real browser. Its screenshots are left in build/screenshots."""

import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select

from harness import web
from harness.browser import start_browser
from harness.cluster import ROOT
from harness.objects import MEM, agent_node, lending_quota, ours, pod, running
from harness.programs import dashboard
from harness.waiting import until, until_equal

MARKUP = "<img src=x onerror=\"document.title='run'\">"


@pytest.fixture(scope="module")
def running_browser(tmp_path_factory):
    with start_browser(tmp_path_factory.mktemp("browser")) as browser:
        yield browser


class Page:
    def __init__(self, browser):
        self.browser = browser

    def open(self, url):
        self.browser.get(url)

    def each(self, selector, expression):
        """Read in one step, since the page may redraw between two."""
        script = f"return [...document.querySelectorAll(arguments[0])].map(e => {expression})"
        return self.browser.execute_script(script, selector)

    def texts(self, selector):
        return self.each(selector, "e.innerText")

    def slices(self):
        return self.each(".slice", "e.textContent")

    def rows(self, selector):
        return self.each(f"{selector} tr:not(.headings)", "[...e.children].map(cell => cell.textContent)")

    def widths(self, selector):
        return self.each(selector, "e.offsetWidth / e.parentNode.offsetWidth")

    def find(self, selector):
        return self.browser.find_element(By.CSS_SELECTOR, selector)

    def choose(self, name, value):
        Select(self.find(f"[name={name}]")).select_by_visible_text(value)

    def screenshot(self, name, width=1280):
        screen = {"width": width, "height": 1000 if width > 760 else 1900, "deviceScaleFactor": 1}
        self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen | {"mobile": width <= 760})
        (ROOT / "build/screenshots").mkdir(exist_ok=True)
        assert self.browser.save_screenshot(ROOT / f"build/screenshots/{name}.png")


@pytest.fixture
def page(running_browser):
    yield Page(running_browser)
    running_browser.get("about:blank")
    running_browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    running_browser.get_log("browser")


@pytest.fixture
def port():
    return web.free_port()


@pytest.fixture
def scheduler(start_extender, port):
    return start_extender("--status-port", port)


@pytest.fixture
def url(scheduler, port):
    return f"http://127.0.0.1:{port}/"


def test_it_shows_links_and_mig_devices(start_agent, url, page, tmp_path):
    cards = "A100:80Gi,A100:80Gi,A100:80Gi:mig=3g.40gb"
    start_agent(cards, "--simulate-links", "pairs", GPUSLICE_SIM_STATE=tmp_path / "cards")
    page.open(url)
    until(lambda: "2:0 · A100 MIG 3g.40gb" in "".join(page.texts("summary.card")))
    assert page.each("details p", "e.textContent")[0].endswith("NUMA node 0 · linked to card 1 by 12 NVLinks")


def test_it_draws_booked_against_used_and_who_waits(
    cluster, start_agent, take_memory, team, apply, url, page, tmp_path
):
    agent = start_agent("Tesla T4:16Gi,NVIDIA L4:24Gi", GPUSLICE_SIM_STATE=tmp_path / "cards")
    for name, share, takes, card in (
        ("notebook", 4, 1, "T4"),
        ("embedder", 8, 7, "T4"),
        ("llm-server", 18, 15, "L4"),
    ):
        cluster.create(
            pod(name, ours(f"{share}Gi") | {"gpuslice.io/compute": 25}, {"gpuslice.io/use-models": card})
        )
        take_memory(name, agent, f"most={takes}Gi")
    cluster.create(agent_node("node2", 40, 40, model="NVIDIA A100", unhealthy=[1]))
    apply(team(lending_quota("32Gi", "16Gi")))
    for name, share in (("trainer", 24), ("evaluator", 10)):
        cluster.create(team(running(name, share, "node2", 0)))
    until(lambda: "evaluator" in web.call(url + "status.json")[1])
    cluster.create(pod("fine-tune", ours("12Gi")))
    cluster.create(team(pod("from-gpushare", {MEM: 3000})))
    page.open(url)
    until_equal(lambda: page.texts("#waiting td:nth-child(2)"), ["MemoryScattered", "WrongUnit"])
    until_equal(
        lambda: page.texts(".figures")[2:],
        ["12 GiB of 16 GiB · 8.2 GiB in use", "18 GiB of 24 GiB · 15.2 GiB in use"],
    )
    assert page.slices()[:2] == ["evaluator · 10 GiB", "trainer · 24 GiB"], "the node in trouble is first"
    assert page.widths(".slice") == pytest.approx([10 / 40, 24 / 40, 8 / 16, 4 / 16, 18 / 24], abs=0.01)
    assert page.widths(".used") == pytest.approx([7.1 / 8, 1.1 / 4, 15.1 / 18], abs=0.02)
    assert page.texts("strong.trouble") == ["unhealthy"]
    assert page.browser.get_log("browser") == []
    loaded = page.browser.execute_script("return performance.getEntriesByType('resource').map(e => e.name)")
    assert loaded
    assert all(each.startswith(url) for each in loaded)
    assert page.each(".bar", "getComputedStyle(e).backgroundImage != 'none'") == [False, True, False, False]
    assert page.rows("#teams") == [
        ["default", "3", "1", "30 GiB", "none"],
        ["team", "2", "1", "34 GiB", "34 GiB of 32 GiB, 2 GiB of 16 GiB borrowed"],
    ]

    # From the last filter, the third card is three steps away.
    page.find("[name=pod]").click()
    ActionChains(page.browser).send_keys(Keys.TAB * 3, Keys.ENTER).perform()
    assert [row[:5] for row in page.rows("details[open]")] == [
        ["default/embedder", "8 GiB", "7.1 GiB", "7.1 GiB", "25%"],
        ["default/notebook", "4 GiB", "1.1 GiB", "1.1 GiB", "25%"],
    ]
    page.screenshot("cards", 1280)
    page.screenshot("cards-phone", 360)
    assert page.each("html", "e.scrollWidth") == [360]
    assert min(page.each("#waiting td:last-child", "e.offsetWidth")) > 250


def test_it_filters_refreshes_and_says_when_it_is_stale(cluster, team, scheduler, url, page):
    cluster.create(agent_node("east-1", 16))
    cluster.create(agent_node("east-2", 24, model="L4"))
    cluster.create(agent_node("west-1", 16))
    cluster.create(running("web", 4, "east-1", 0))
    page.open(url)
    until_equal(lambda: page.texts("h3"), ["east-1", "east-2", "west-1"])
    cluster.create(team(running("train", 8, "east-1", 0)))
    until_equal(lambda: page.slices(), ["web · 4 GiB", "train · 8 GiB"])

    page.choose("model", "T4")
    until_equal(lambda: page.texts("h3"), ["east-1", "west-1"])
    page.find("[name=node]").send_keys("WEST")
    until_equal(lambda: page.texts("h3"), ["west-1"])
    page.browser.refresh()
    until_equal(lambda: page.texts("h3"), ["west-1"])
    page.browser.back()
    until_equal(lambda: (page.texts("h3"), page.each("[name=node]", "e.value")), (["east-1", "west-1"], [""]))
    page.open(url)
    until(lambda: page.texts("h3"))
    page.choose("namespace", "team")
    until_equal(
        lambda: (page.texts("h3"), page.slices()), (["east-1"], ["train · 8 GiB", "other namespaces"])
    )

    scheduler.stop()
    until(lambda: page.find("#failure").is_displayed())
    assert page.texts("h3") == ["east-1"]
    scheduler.start()
    until(lambda: not page.find("#failure").is_displayed())


def test_its_figures_are_those_of_status_whatever_is_chosen(cluster, team, url, page):
    cluster.create(agent_node("a", 16, 16, unhealthy=[1]))
    cluster.create(agent_node("b", 80, model="A100"))
    cluster.create(running("web", 10, "a", 0))
    cluster.create(team(pod("train", ours("1100Mi"), {"gpuslice.io/use-models": "T4"})))
    for query, wanted in {
        "model=T4": ["2", "on 1 node, 1 unhealthy", "11.1 GiB", "of 32 GiB", "5044 MiB", "on a"],
        "namespace=team": ["3", "on 2 nodes, 1 unhealthy", "1.1 GiB"],
        "namespace=idle": ["3", "on 2 nodes, 1 unhealthy", "0 GiB"],
    }.items():
        page.open(f"{url}?{query}")
        until_equal(lambda wanted=wanted: page.texts("dd")[: len(wanted)], wanted)
    assert page.texts("dd")[4] == "80 GiB"


@pytest.mark.parametrize(
    ("reply", "warning"),
    [
        ("Promise.resolve(new Response('<html>Log in'))", "not gpuslice's status"),
        ("new Promise(() => {})", "the server does not answer"),
    ],
    ids=["not JSON", "hung"],
)
def test_a_reply_that_is_late_or_not_ours_shows_wherever_the_reader_is(cluster, url, page, reply, warning):
    cluster.create(agent_node("a", *[16] * 64))
    page.open(url)
    until_equal(lambda: page.texts("h3"), ["a"])
    page.browser.execute_script(
        f"window.fetch = () => {reply}; scrollTo(0, 1e6);"
        "document.dispatchEvent(new Event('visibilitychange'))"
    )
    until(lambda: warning in page.find("#failure").text)
    assert page.each("#failure", "scrollY > 0 && e.getBoundingClientRect().top >= 0") == [True]


def test_a_thousand_nodes_come_fifty_at_a_time(cluster, url, page):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(cluster.create, (agent_node(f"n{i:04}", *[16] * 8) for i in range(1000))))
    page.open(url)
    until_equal(lambda: page.texts("#cards .range"), ["1 to 50 of 1,000 nodes"] * 2)
    assert len(page.texts(".card")) == 400
    page.screenshot("thousand-nodes")
    page.find("#cards > nav .next").click()
    until_equal(lambda: page.texts("h3")[0], "n0050")
    assert page.each("#cards h2", "e.getBoundingClientRect().top >= 0") == [True]
    page.find("[name=node]").send_keys("0987")
    until_equal(lambda: page.texts("h3"), ["n0987"])


def test_it_finds_a_pod_and_pages_through_those_that_wait(cluster, url, page):
    for number in (3, 27, 30):
        cluster.create(agent_node(f"gpu-{number}", 16))
        cluster.create(running(f"inference-server-7d9f8b6c5-x{number:04}", 2, f"gpu-{number}", 0))
    for i in range(55):
        cluster.create(pod(f"waits-{i:02}", 15))
    page.open(url)
    until_equal(lambda: page.texts("#waiting .range"), ["1 to 50 of 55 pods"])
    assert page.texts("h3") == ["gpu-3", "gpu-27", "gpu-30"]
    assert page.each(".start", "e.scrollWidth > e.clientWidth") == [True] * 3, "the middle is cut"
    assert page.each(".name", "e.scrollWidth > e.clientWidth") == [False] * 3, "and the end is not"
    page.find("#waiting .next").click()
    until_equal(lambda: page.texts("#waiting td:first-child"), [f"default/waits-{i}" for i in range(50, 55)])
    page.find("[name=pod]").send_keys("X0027")
    until_equal(lambda: (page.texts("h3"), len(page.texts(".sought"))), (["gpu-27"], 1))
    assert page.texts("details[open] td:first-child") == ["default/inference-server-7d9f8b6c5-x0027"]
    assert not page.find("#waiting").is_displayed()


def test_a_refresh_keeps_the_focus_the_selection_and_the_readers_place(cluster, url, page):
    cluster.create(agent_node("b", *[16] * 40))
    cluster.create(running("p", 4, "b", 30))
    page.open(url)
    until(page.slices)
    page.find(".card:has(.slice)").click()
    page.browser.execute_script("getSelection().selectAllChildren(document.querySelector('[open] td'))")

    def reader():
        facts = (
            "[e == document.activeElement, Math.round(e.getBoundingClientRect().top), `${getSelection()}`]"
        )
        return page.each("[open] .card", facts)[0]

    _, top, _ = reader()
    cluster.create(agent_node("a", 16))
    cluster.create(running("q", 4, "b", 30))
    until_equal(lambda: (page.texts("h3"), len(page.slices())), (["a", "b"], 2))
    assert reader() == [True, pytest.approx(top, abs=1), "default/p"]


def test_names_from_the_cluster_stay_text(cluster, url, page):
    cluster.create(agent_node("a", 16, model=MARKUP))
    cluster.create(agent_node("b", fault=MARKUP))
    page.open(url)
    until_equal(lambda: page.texts("p.trouble"), [MARKUP])
    page.choose("model", MARKUP)
    until_equal(lambda: page.texts("h3"), ["a"])
    assert (page.texts(".card > span:first-child"), page.texts("img"), page.browser.title) == (
        [f"0 · {MARKUP}"],
        [],
        "gpuslice",
    )


def test_it_is_read_only_private_and_apart_from_bind(cluster, scheduler, url, port):
    assert web.call(url + "gpushare-scheduler/bind", "POST", b"")[0] == 405
    assert scheduler.get("/status.json")[0] == 404
    assert web.call(url, headers={"Host": "127.0.0.1.example.com"})[0] == 403
    assert web.call(url, headers={"Host": "localhost:8080"})[0] == 200
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.2", port))


def test_a_port_that_is_taken_costs_only_the_page(start_extender, port):
    with socket.create_server(("127.0.0.1", port)):
        extender = start_extender("--status-port", port)
        until(lambda: "going on without the status page" in extender.log())


def test_dashboard_serves_it_with_no_scheduler(cluster, page):
    cluster.create(agent_node("a", 16))
    with dashboard() as (line, url):
        assert line.startswith("The status page of this cluster")
        page.open(url)
        until_equal(lambda: page.texts("h3"), ["a"])
        cluster.create(running("p", 4, "a", 0))
        until_equal(lambda: page.slices(), ["p · 4 GiB"])
