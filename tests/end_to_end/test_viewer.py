"""`mulligan view` and the static report, in a real Chromium."""

import contextlib
import json
import os
import re
import shutil
import signal
import threading

import httpx
import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

from support.agents import FINISH, FIX, SECRET, SHOP, bash
from support.interface import FIXTURES
from support.made_runs import ended, trial, write_run
from support.model_server import HANG, Failure, ModelServer, as_json, completion, fenced
from support.project import Project, finish, wait_until
from support.tasks import MEDIAN, MEDIAN_SECRET, ODD_ONLY, RIGHT_MEDIAN, adder, right_adder

HOSTILE = "</script><img src=x onerror=document.title='owned'><!-- \x1b[2J"
ODD_ID = f"=1+1&run=#{HOSTILE}"
TASKS = [
    MEDIAN | {"level": "hard", "topics": ["lists", HOSTILE]},
    adder(1) | {"id": ODD_ID, "level": "easy"},
    adder(2) | {"id": "mbpp_587_list_tuple", "level": "easy"},
    adder(3),
    {
        "id": "note",
        "prompt": "Write a greeting.",
        "answer_file": "a.txt",
        "command": "grep hi a.txt",
    },
]


def script(request):
    if request.role == "reflector":
        return f"I forgot even lengths. {HOSTILE}"
    if "median" in request.text:
        answer = f"{RIGHT_MEDIAN}  # {HOSTILE}" if request.is_repair else ODD_ONLY
        return as_json(completion(content=fenced(answer), reasoning_content="Sort, and halve."))
    if "add2" in request.text:
        return "<think>Three will do.</think>" + fenced("def add2(x):\n    return 3")
    if "greeting" in request.text:
        return "```\nbye\n```"
    return Failure(400, "not this one") if "add3" in request.text else right_adder(request)


@contextlib.contextmanager
def viewing(project, *arguments):
    viewer = project.start("view", *arguments)
    try:
        yield viewer.stdout.readline().strip(), viewer
    finally:
        viewer.send_signal(signal.SIGINT)
        finish(viewer)


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("viewer"))
    project.write_tasks(*TASKS)
    with ModelServer(script) as server:
        model = "--model", "scripted", "--api-base", server.url, "--max-trials", 3
        project.mulligan(
            "ablate", "tasks.jsonl", *model, "--arms", "reflexion,tree", "--out", "out", expect=1
        )
    many = [ended(f"t{n}", trial(False, answer=f"答案{n} café_{n}")) for n in range(299)]
    write_run(project.folder / "large", [*many, ended("t299", trial(True, 900, answer="needle"))])
    for name in ("format-1", "format-1-stopped"):
        shutil.copytree(FIXTURES / name, project.folder / name)
    for folder in ("out", "out/reflexion", "large"):
        project.mulligan("report", folder)
    return project


@pytest.fixture(scope="module")
def address(ran):
    def stamps():
        return {each: each.stat().st_mtime_ns for each in ran.folder.rglob("*")}

    before = stamps()
    with viewing(ran, ".") as (url, viewer):
        yield url
        sockets = psutil.Process(viewer.pid).net_connections()
        assert {each.laddr.ip for each in sockets} == {"127.0.0.1"}
    assert stamps() == before


@pytest.fixture(params=["live", "static"])
def page_of(request, ran, address):
    """The address of a folder's page, to which more of an address can be added."""

    def live(folder):
        runs = ["out/reflexion", "out/tree"] if folder == "out" else [folder]
        return f"{address}#{httpx.QueryParams(run=runs)}&"

    def static(folder):
        return f"{(ran.folder / folder / 'report.html').as_uri()}#"

    return live if request.param == "live" else static


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser):
    page, troubles = browser.new_page(viewport={"width": 1400, "height": 900}), []
    expect.set_options(timeout=60_000)
    page.on("pageerror", lambda error: troubles.append(error))
    page.on("console", lambda it: "net::ERR_" in it.text or troubles.append(it.text))
    ours = ("file:", "http://127.0.0.1:")
    page.on("request", lambda it: it.url.startswith(ours) or troubles.append(it.url))
    yield page
    assert (page.locator("img").count(), "owned" not in page.title().replace(HOSTILE, "")) == (0, 1)
    page.close()
    assert troubles == []


def ids(page):
    return page.locator("a.row .id")


def comes_to(page, script, expected):
    """As `expect`, for what only a script can read. The page may be redrawn at any moment."""
    seen = []
    with contextlib.suppress(AssertionError):  # the last line says what it came to instead
        wait_until(lambda: seen.append(page.evaluate(script)) or seen[-1] == expected, 60)
    assert seen[-1] == expected


def test_a_run_is_read_by_keyboard_and_every_view_has_an_address(page_of, page):
    page.goto(page_of("out/reflexion"))
    task, search = page.locator("#task"), page.get_by_role("searchbox")

    expect(page.locator(".figures")).to_contain_text("2 of 5; 95% interval 5.3% to 85.3%")
    expect(page.locator(".figures")).to_contain_text("No price is known for scripted.")
    by_trial, by_cost = page.get_by_role("img").first, page.get_by_role("img").last
    expect(by_trial).to_have_accessible_name("Solved by trial: 20.0%, 40.0%, 40.0%")
    expect(by_cost).to_have_accessible_name(re.compile("cost: 20.0% for 88, 40.0% for 176, "))
    expect(page.locator("a.row").first).to_contain_text(MEDIAN["prompt"])
    page.keyboard.type("/LENGTHS forg statistics")
    expect(page.locator("mark")).to_have_text(["forg", "lengths", "statistics", "statistics"])
    expect(ids(page)).to_have_text(["median"])
    page.keyboard.press("ArrowDown")
    expect(page.locator("a.row")).to_be_focused()
    page.keyboard.press("Enter")
    expect(task.locator("h2")).to_have_text("median")
    page.reload()

    expect(task).to_contain_text("after 2 of 3 trials, because trial 2 passed")
    expect(task).to_contain_text("no price is known for scripted")
    expect(task.locator("del")).to_contain_text(["len(numbers) // 2"])
    expect(task.locator("ins").last).to_contain_text(HOSTILE)
    comes_to(page, "CSS.highlights.get('found').size", 4)
    expect(task.locator(".unpassed")).to_contain_text("expected 4, got 5")
    expect(task.get_by_text("Sort, and halve.")).to_have_count(0)
    task.get_by_text("Reasoning, 3 words").first.press("Enter")
    expect(task.get_by_text("Sort, and halve.")).to_be_visible()
    task.get_by_text("Every prompt and reply, 2 calls").press("Enter")
    task.get_by_text("2. The reflection").press("Enter")
    expect(task.get_by_text("Why did it fail, and what will you change?")).to_be_visible()
    page.go_back()
    expect(task).to_be_hidden()
    expect(search).to_have_value("LENGTHS forg statistics")
    expect(ids(page)).to_have_text(["median"])
    page.go_back()
    expect(search).to_have_value("")
    expect(ids(page)).to_have_count(5)

    page.locator("a.row").first.press("j")
    page.keyboard.press("j")
    expect(task.locator("h2")).to_have_text(ODD_ID)
    page.keyboard.press("Escape")
    expect(page.locator("a.row").nth(1)).to_be_focused()
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("color", "rgb(230, 232, 236)")
    expect(page.locator("body")).to_have_css("background-color", "rgb(20, 22, 26)")


def test_tasks_are_listed_by_cause_and_field_and_an_error_shows_its_request(page_of, page):
    page.goto(start := page_of("out/reflexion"))
    task = page.locator("#task")

    page.locator(".causes").get_by_role("link", name="wrong").click()
    expect(ids(page)).to_have_text(["mbpp_587_list_tuple", "note"])
    page.get_by_label("Filter by a field").select_option("extra.level")
    page.get_by_label("The field's value").fill("easy")
    page.keyboard.press("Enter")
    expect(ids(page)).to_have_text(["mbpp_587_list_tuple"])
    page.reload()
    ids(page).click()
    expect(task.locator(".reasoning")).to_have_text("Reasoning, 3 words")
    page.goto(f"{start}task=note")
    expect(task.locator(".trial").first).to_contain_text(re.compile("saved as a.txt.*bye"))
    for more, found in {  # each list differs from the one before, which is still in view
        "tag=rescued+by+reflection": ["median"],
        "q=110": [],  # each call's tokens
        "extra.topics=lists": ["median"],
        "status=error": ["add3"],
    }.items():
        page.goto(start + more)
        expect(ids(page)).to_have_text(found)
    ids(page).click()

    expect(task.locator(".statement")).to_contain_text("Write add3(x), which adds 3.")
    expect(task.locator(".warning")).to_contain_text("not this one")
    expect(task.locator(".refused")).to_contain_text("You are a careful Python programmer.")


def test_two_runs_stand_side_by_side_with_what_they_share_once(page_of, page):
    page.goto(page_of("out"))
    task = page.locator("#task")

    expect(page.locator("#verdict")).to_contain_text("no run is clearly best")
    covered = """() => {
        const boxes = it => [...document.querySelectorAll(it)].map(it => it.getBoundingClientRect());
        const meet = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
        return boxes('.dot').map(dot => boxes('text').some(text => meet(dot, text)));
    }"""  # noqa: E501
    comes_to(page, covered, [False] * 6)
    page.get_by_role("link", name="median").click()
    expect(task.get_by_text(MEDIAN["prompt"])).to_have_count(1)
    expect(
        task.locator(".said > pre", has_text="len(numbers) // 2]").filter(
            has_not=page.locator("del")
        )
    ).to_have_count(2)
    expect(task.locator(".shared")).to_contain_text(re.compile("shared by .*reflexion, .*tree"))
    beside = """() => {
        const [a, b] = [...document.querySelectorAll('.episode')].map(it => it.getBoundingClientRect());
        return [a.top - b.top, a.right < b.left];
    }"""  # noqa: E501
    comes_to(page, beside, [0, True])
    branch = task.locator(".tree li li a")
    expect(branch).to_have_text([re.compile("^Trial 2passed.*handed in")])
    branch.click()
    expect(task.locator(".episode").last.locator("[data-trial='2'] > summary")).to_be_focused()


def test_nothing_is_off_a_phones_screen(page_of, page):
    page.set_viewport_size({"width": 390, "height": 800})
    outside = """() => [...document.querySelectorAll('body *:not(svg *)')]
        .filter(it => it.checkVisibility() && it.getBoundingClientRect().right > innerWidth)
        .filter(it => !it.parentElement.matches('.text')).map(it => it.outerHTML.slice(0, 80))"""

    for folder, title in {"out/reflexion": "Solved by trial", "out": "At equal cost"}.items():
        page.goto(page_of(folder))
        expect(page.locator("#summary")).to_contain_text(title)
        expect(page.get_by_text("mbpp_587_list_tuple")).to_have_css("height", "21.75px")  # one line
        comes_to(page, outside, [])
        page.get_by_role("link", name="median").click()
        expect(page.locator("ins").first).to_be_visible()
        comes_to(page, outside, [])
    page.keyboard.press("Escape")
    expect(page.locator("[data-title='Tokens/solved']").first).to_be_visible()


def test_a_long_list_is_paged_sorted_and_searched_whole(page_of, page):
    page.goto(start := page_of("large"))

    page.get_by_role("link", name="Next page").click()
    expect(ids(page).first).to_have_text("t50")
    ids(page).last.click()
    page.get_by_role("button", name="Next").click()
    expect(page.locator("#task h2")).to_have_text("t100")
    page.get_by_label("Order").select_option("tokens")
    expect(ids(page).first).to_have_text("t299")
    for query, found in {
        "NEED": ["t299"],
        "eedle": [],
        "案+CAFÉ+277": ["t277"],
        "t29": ["t29", *(f"t29{n}" for n in range(10))],
        '"needle"+OR+*': [],
    }.items():
        page.goto(f"{start}q={query}")
        expect(page.locator("#count")).to_have_text(f"{len(found)} of 300 episodes")
        expect(ids(page)).to_have_text(found)


def test_every_released_folder_opens(ran, address, page):
    page.goto(address)
    released = [
        it.parent.relative_to(ran.folder) for it in ran.folder.glob("format-1*/**/run.json")
    ]
    expect(page.locator(".runs li")).to_have_count(len(released) + 3)

    for name in released:
        page.goto(f"{address}#run={name}")
        expect(page.locator("h1")).to_have_text(str(name))
        expect(page.locator(".figures")).to_contain_text("Solved")
        expect(page.locator("#progress")).not_to_contain_text("damaged")
    page.goto(f"{address}#run=format-1/finished&q=median+non-empty")
    page.locator("a.row", has=page.locator("mark")).first.click()
    expect(page.locator(".trial > summary h3")).to_have_text(["Trial 1", "Trial 2"])
    page.goto(f"{address}#run=format-1/graded&task=Plus/1")
    expect(page.locator(".trial > summary")).to_contain_text(["not checked"])
    expect(page.locator("#task")).not_to_contain_text("score")
    page.get_by_role("link", name="All runs").click()
    page.get_by_label("Compare format-1/finished").check()
    page.get_by_label("Compare format-1/graded").press("Space")
    page.get_by_role("button", name="Compare").press("Enter")
    expect(page.locator("h1")).to_have_text("format-1/finished and format-1/graded")
    expect(page.locator("#summary")).to_contain_text("have no graded task in common")


def test_the_server_keeps_to_its_own_names_runs_and_secrets(ran, address):
    def get(path, host=None, **query):
        headers = {"Host": host} if host else {}
        return httpx.get(address + path, params=query, headers=headers, trust_env=False)

    port = httpx.URL(address).port
    hosts = f"localhost:{port}", "127.0.0.1", "a.example", "localhost.a.example", "localhost:1@a"
    assert [get("rows", each).status_code for each in hosts] == [200, 200, 403, 403, 403]
    assert get("task", run="../out").json() == {"problem": "There is no run named ../out here."}
    odd = {"page": "9" * 30, "sort": "x", "q": "\0("}
    wait_until(lambda: get("rows", run="large", **odd).json()["count"] == 300)
    assert MEDIAN_SECRET in (ran.folder / "out/reflexion/transcripts.jsonl").read_text()
    shown = get("task", run="out/reflexion", task="median").text
    assert "expected 4" in shown
    assert MEDIAN_SECRET not in shown + (ran.folder / "out/reflexion/report.html").read_text()
    with viewing(ran, "out/reflexion", "--explain") as (url, _):
        assert MEDIAN_SECRET in httpx.get(f"{url}task?task=median", trust_env=False).text
    assert "already in use" in ran.mulligan("view", "out", "--port", port, expect=2).stderr
    assert "nowhere: no such folder" in ran.mulligan("view", "out", "nowhere", expect=2).stderr


def test_an_agent_is_followed_as_it_works_and_a_dead_run_does_not_look_alive(project, serve, page):
    may_go_on = threading.Event()

    def agent(request):
        if "Never ends" in request.text:
            return HANG
        if not request.turn:
            call = {"name": "bash", "arguments": json.dumps({"command": "cat cart.py"})}
            calls = [{"id": "c", "type": "function", "function": call}]
            return as_json(completion(content="<think>Look first.</think>", tool_calls=calls))
        may_go_on.wait(120)
        return bash(FIX) if request.turn == 1 else FINISH

    project.write_tasks(SHOP, SHOP | {"id": "slow", "prompt": "Never ends."}, SHOP | {"id": "not"})
    project.out.mkdir()
    task, progress = page.locator("#task"), page.locator("#progress")
    with viewing(project, "out") as (url, _):
        page.goto(url)
        expect(page.locator("#runs")).to_contain_text("There is no run here yet")
        flags = "--ids", "cart,slow", "--price", "10,50"
        run = project.start_run(serve(agent), *flags)

        expect(progress).to_contain_text("0 of 2 done: 0 solved, 0 failed · 110 tokens, $0.0015")
        expect(page.locator("a.row .badge")).to_have_text(["running", "running"])
        page.locator(".in-flight").get_by_role("link", name="cart attempting trial 1").click()
        expect(task).to_contain_text('bash({"command": "cat cart.py"})')
        expect(task.locator(".reasoning")).to_have_text("Reasoning, 2 words")
        may_go_on.set()
        expect(task.locator("header .badge")).to_have_text("solved")
        expect(task.locator(".command")).to_have_text(["cat cart.py", FIX])
        expect(task.locator(".tool").first).to_contain_text("return sum(prices)")
        expect(task.locator(".model").first).to_contain_text("Reasoning, 2 words")
        expect(task.locator("ins")).to_have_text("+    return sum(prices) - off")
        page.keyboard.press("Escape")
        expect(page.locator(".in-flight b")).to_have_text(["slow"])
        assert SECRET not in (project.out / "live.json").read_text()

        os.killpg(run.pid, signal.SIGKILL)
        expect(progress.locator(".badge")).to_have_text("killed")
        expect(progress).to_contain_text("1 episode to go")
        expect(page.locator(".in-flight")).to_have_count(0)
        expect(page.locator("a.row .badge")).to_have_text(["solved", "pending"])
    expect(page.get_by_role("alert")).to_contain_text("no longer live")
    run.communicate()


def test_a_vote_and_the_episodes_that_a_budget_left_out(project, serve, page):
    project.write_tasks(*({"id": f"q{n}", "question": "Twice 2?", "answer": 4} for n in range(4)))
    flags = ["--ids", "q1,q3", "--samples", 2, "--concurrency", 1, "--max-tokens-total", 500]
    server = serve(lambda _: "**So:** `<i>` and 2**1**1 twice.\nAnswer: 4")
    project.run(server, "--strategy", "best-of", "--max-trials", 8, *flags, expect=3)
    project.mulligan("report", "out")
    assert "has not ended" in project.mulligan("show", "out", "q3", expect=2).stderr
    assert not (project.out / "live.json").exists()

    page.goto((project.out / "report.html").as_uri())
    expect(page.locator("#progress")).to_contain_text("3 episodes to go, counted here as not")
    expect(page.locator("#progress")).to_contain_text("It was stopped:")
    page.get_by_role("link", name="pending 3").click()
    expect(ids(page)).to_have_text(["q1 #1", "q3 #0", "q3 #1"])
    ids(page).first.click()
    page.get_by_label("Sample").select_option("0")

    expect(page.locator(".tree li")).to_contain_text(["4 of 4 gave this answer"] * 4)
    expect(page.locator("#task")).to_contain_text("more votes were unlikely to change the answer")
    expect(page.locator(".model .prose").first).to_contain_text("So: <i> and 2**1**1 twice.")
    expect(page.locator(".answer .said").first).to_have_text("4")
