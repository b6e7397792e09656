"""The page in a real browser, against a real server."""

from contextlib import ExitStack

from playwright.sync_api import expect

from spdl_d2.runs.correction_file import load_corrections
from spdl_d2.runs.extents import ClassExtent, ExtentExample, write_extents
from spdl_d2.runs.tag_audit import TagDoubt, write_tag_audit
from tests.review.browser import MARKUP
from tests.review.driving import FIRST, click, drag, point_at, port_of, press, saved, serving, tab
from tests.review.runs import BOTH, LEFT, RIGHT, correct


def test_correcting_with_the_mouse(window, run):
    with serving(run) as address, tab(window, address) as page:
        expect(page.locator("#image-name")).to_have_text(FIRST)
        click(page, 40, 40)
        assert saved(page, run) == [None, None]
        drag(page, 40, 40, 45, 50)
        drag(page, 65, 70, 80, 90)  # A corner,
        drag(page, 25, 50, 10, 55)  # and then a side.
        drag(page, 160, 60, 120, 20)
        page.locator("#class-list").get_by_role("button", name=MARKUP).click()  # Of the next box.
        drag(page, 170, 70, 190, 90)
        drawn = [[10, 30, 80, 90, 0], [*RIGHT, 0], [170, 70, 190, 90, 1]]
        assert saved(page, run) == [None, drawn]

        press(page, "h")
        expect(page.locator("#canvas-sign")).to_contain_text("hidden")
        drag(page, 90, 5, 110, 15)
        expect(page.locator("#canvas rect.box")).to_have_count(3)
        page.locator("#accept").dblclick()
        expect(page.locator("#image-name")).not_to_have_text(FIRST)
        assert saved(page, run) == [drawn, None] and len(load_corrections(run).images) == 1

        page.locator("#previous").click()
        expect(page.locator("#image-state")).to_have_text("Done")
        press(page, "r")
        assert saved(page, run) == [None, None]
        page.locator("#notice").get_by_role("button", name="Undo").click()
        assert saved(page, run) == [drawn, None]


def test_correcting_with_the_keyboard_and_coming_back(window, run):
    with serving(run) as address, tab(window, address, "#editor/2") as page:
        press(page, "s", *["ArrowRight"] * 4, "2")
        assert saved(page, run, "2.png") == [None, [[24, 20, 64, 60, 1]]]
        press(page, "Control+z", "Control+z")  # All of the arrows were one step.
        assert saved(page, run, "2.png") == [None, None]
        press(page, "Delete", "b")  # The box was still selected.
        assert saved(page, run, "2.png") == [None, [[88, 38, 112, 62, 0]]]
        page.locator("#queue button:not([aria-current=true])").first.click()
        expect(page.locator("#image-name")).not_to_have_text("2.png")
        press(page, "Control+z")
        expect(page.locator("#notice")).to_contain_text("on another image, 2.png")
        assert saved(page, run, "2.png")[1]
        with page.expect_response("**/api/place"):
            press(page, "Control+z")
        assert saved(page, run, "2.png") == [None, []]
    with serving(run) as address, tab(window, address, "") as page:
        expect(page.locator("#image-name")).to_have_text("2.png")
        expect(page.locator("#image-state")).to_have_text("Draft")


def test_changes_survive_a_second_window_and_a_lost_answer(window, run):
    with ExitStack() as first_server:
        address = first_server.enter_context(serving(run))
        with tab(window, address) as page:
            point_at(page, 120, 20)
            page.mouse.down()
            point_at(page, 160, 60)
            with tab(window, address) as second:
                press(second, "b")
                saved(second, run)
            page.mouse.up()
            assert sorted(saved(page, run)[1]) == [[*LEFT, 0], [88, 38, 112, 62, 0], [*RIGHT, 0]]

            def save_and_die(route):
                route.fetch()
                first_server.close()
                route.abort()

            page.route("**/api/work/*", save_and_die, times=1)
            press(page, "e")
            expect(page.locator("#saved")).to_contain_text("Not saved")
            drag(page, 120, 20, 160, 60)
            with serving(run, port_of(address)):
                assert saved(page, run) == [None, [[*RIGHT, 0]]]


def test_a_key_right_after_a_click_on_a_link_goes_to_the_new_view(window, run):
    # A busy browser hands over a key before it tells of the new address. Here it always does.
    click_and_press = """(link, key) => {
        link.click();
        document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
    }"""
    with serving(run) as address, tab(window, address) as page:
        page.get_by_role("link", name="Add or rename a class").evaluate(click_and_press, "e")
        assert saved(page, run) == [None, None]
        page.get_by_role("link", name="Correct").evaluate(click_and_press, "e")
        assert saved(page, run) == [None, []]
        page.go_back()
        expect(page.get_by_label("A new class")).to_be_visible()
        page.go_back()
        expect(page.locator("#image-name")).to_be_visible()


def test_a_key_right_after_going_back_goes_to_the_new_view(window, run):
    # "popstate" is the first moment with the new address, so nothing can come sooner than this key.
    back_and_press = """async (key) => {
        history.back();
        await new Promise((resolve) => addEventListener("popstate", resolve));
        document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
    }"""
    with serving(run) as address, tab(window, address) as page:
        page.get_by_role("link", name="Add or rename a class").click()
        page.get_by_role("link", name="Correct").click()
        page.evaluate(back_and_press, "e")
        assert saved(page, run) == [None, None]
        expect(page.get_by_label("A new class")).to_be_visible()
        page.goto(address + "#editor/2")  # An address that is typed is followed too.
        expect(page.locator("#image-name")).to_have_text("2.png")


def test_a_step_holds_that_is_taken_while_the_editor_waits_for_the_server(window, run):
    enter_and_press = """async (key) => {
        const entered = (await import("./static/views.js")).showView("editor");
        document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
        await entered;
    }"""
    with serving(run) as address, tab(window, address) as page:
        expect(page.locator("#next")).to_be_enabled()
        page.get_by_role("link", name="Add or rename a class").click()
        page.evaluate(enter_and_press, "n")
        expect(page.locator("#image-name")).not_to_have_text(FIRST)


def test_the_gallery_the_crops_the_tags_and_the_classes(window, run):
    doubts = [TagDoubt("1.png", "bird", "wrong", 0.9), TagDoubt("2.png", MARKUP, "missing", 0.8)]
    write_tag_audit(run, doubts)
    write_extents(run, [ClassExtent("bird", "part", True, [ExtentExample(FIRST, LEFT, BOTH)])])
    with serving(run) as address, tab(window, address) as page:
        page.get_by_role("link", name="Crops").click()
        expect(page.locator(".crop").first).to_contain_text("4.png")  # The least sure.
        page.locator(".crop").first.click()
        press(page, "Delete")
        expect(page.locator(".crop")).to_have_count(4)
        page.locator(".crop").first.click()
        press(page, "2")
        expect(page.locator(".crop")).to_have_count(3)
        page.get_by_label("Which boxes").select_option("yes")
        page.locator(".crop", has_text="3.png").filter(has_text="Now").click()
        press(page, "Enter")  # It keeps its new class.
        expect(page.locator("#notice")).to_contain_text("1 box confirmed")
        notice, grid = (page.locator(x).bounding_box() for x in ("#notice", "#crops"))
        assert notice["y"] >= grid["y"] + grid["height"]

        page.get_by_role("link", name="Tags").click()
        expect(page.locator("#tag-title")).to_have_text("Remove “bird”?")
        press(page, "y", "n")
        expect(page.locator("#tags-open")).to_be_empty()

        page.locator("#tabs").get_by_role("link", name="Classes").click()
        page.get_by_role("button", name="The whole").click()
        expect(page.locator(".extent")).to_contain_text("your choice")
        page.get_by_label("The name of bird").fill("owl")
        press(page, "Enter")
        page.get_by_label("The name of owl").fill("a slip")
        press(page, "Escape")
        for count, name in enumerate(["fxo", "fox"], 3):
            page.get_by_label("A new class").fill(name)
            press(page, "Enter")
            expect(page.locator("#class-rows tr")).to_have_count(count)
        page.get_by_label("Remove fxo").click()
        page.get_by_role("button", name="Remove it").click()
        expect(page.locator("#class-rows tr")).to_have_count(3)

        page.get_by_role("link", name="Gallery").click()
        expect(page.locator("#gallery-grid .thumbnail")).to_have_count(5)
        page.locator("#gallery-filters [name=label]").select_option(label=MARKUP)
        expect(page.locator("#gallery-count")).to_have_text("1 of 5 images")
        page.locator("#gallery-grid .thumbnail").click()
        expect(page.locator("#image-name")).to_have_text("3.png")
        expect(page.locator("#canvas text")).to_have_text(MARKUP)

    said = load_corrections(run)
    assert said.classes == ["owl", MARKUP, "fox"] and said.extents == {0: "whole"}
    assert {name: x.to for name, (x,) in said.verdicts.items()} == {"4.png": None, "3.png": 1}
    assert {name: x.accepted for name, (x,) in said.tags.items()} == {"1.png": True, "2.png": False}
    assert not said.images


def test_only_a_box_that_was_picked_takes_a_class(window, run):
    with serving(run) as address, tab(window, address) as page:
        drag(page, 40, 40, 45, 50)
        press(page, "Control+z", "2")
        drag(page, 120, 20, 160, 60)
        assert saved(page, run)[1] == [[*LEFT, 0], [*RIGHT, 1]]
        click(page, 40, 40)
        drag(page, 60, 60, 70, 70)
        press(page, "2")
        assert saved(page, run)[1] == [[20, 20, 70, 70, 1], [*RIGHT, 1]]

        for key in ("ArrowUp", "b"):  # In a closed menu, each would choose "bird".
            page.locator("#box-class").focus()
            press(page, key)
        expected = [[20, 19, 70, 69, 1], [*RIGHT, 1], [88, 38, 112, 62, 1]]
        assert saved(page, run)[1] == expected

        press(page, "Escape", "ArrowRight")  # It does not leave the image.
        slip = page.locator("#canvas image").bounding_box()
        for size in (3, 30):
            page.mouse.move(slip["x"] + 10, slip["y"] + 10)
            page.mouse.down()
            page.mouse.move(slip["x"] + 10 + size, slip["y"] + 13)
            page.mouse.up()
        assert saved(page, run)[1] == expected
        expect(page.locator("#image-name")).to_have_text(FIRST)


def test_a_double_click_acts_once_and_a_notice_undoes_what_it_names(window, run):
    correct(run, FIRST, (RIGHT, 0))
    with serving(run) as address, tab(window, address) as page:
        press(page, "b")
        page.locator("#reset").dblclick()
        assert saved(page, run) == [[[*RIGHT, 0]], None]
        drag(page, 170, 70, 190, 90)
        page.locator("#notice").get_by_role("button", name="Undo").click()
        assert sorted(saved(page, run)[1]) == [
            [88, 38, 112, 62, 0],
            [*RIGHT, 0],
            [170, 70, 190, 90, 0],
        ]

        below = page.locator("#empty").bounding_box()
        page.get_by_role("link", name="Gallery").click()
        page.get_by_label("Search by name").fill("3")
        expect(page.locator("#gallery-grid .thumbnail")).to_have_count(1)
        page.locator("#gallery-grid .thumbnail").click()
        expect(page.locator("#image-name")).to_have_text("3.png")
        page.mouse.move(below["x"] + 5, below["y"] + 5)
        page.mouse.down(click_count=2)  # The second half of a double-click hits "Delete all".
        page.mouse.up(click_count=2)
        assert saved(page, run, "3.png") == [None, None]
        page.go_back()
        expect(page.locator("#gallery-count")).to_be_visible()
        expect(page.locator("#gallery-count")).to_have_text("1 of 5 images")


def test_answers_and_images_outlast_a_stopped_server(window, run):
    write_tag_audit(run, [TagDoubt(f"{x}.png", "bird", "wrong", 0.9) for x in (1, 2, 3)])
    with ExitStack() as first_server:
        address = first_server.enter_context(serving(run))
        with tab(window, address) as page:
            page.get_by_role("link", name="Tags").click()
            expect(page.locator("#tag-about")).to_contain_text("1.png")
            first_server.close()
            with page.expect_event("requestfailed", lambda x: "images/3" in x.url):
                press(page, "y", "n")
            expect(page.locator("#saved")).to_contain_text("Not saved")
            with (
                page.expect_response(lambda x: "images/3" in x.url and x.ok) as image,
                serving(run, port_of(address)),
            ):
                saved(page, run)
                assert image.value
    decided = {name: x.accepted for name, (x,) in load_corrections(run).tags.items()}
    assert decided == {"1.png": True, "2.png": False}
