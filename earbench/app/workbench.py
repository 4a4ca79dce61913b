"""The workbench: Gradio's page and the routes that feed it."""

import os
from concurrent.futures import Executor
from pathlib import Path

import gradio as gr
from fastapi import Depends, FastAPI

from earbench.app import assets
from earbench.app.components.clip_picker import MAX_UPLOAD_BYTES
from earbench.app.components.deck import media
from earbench.app.components.links import LinkedTab, Links
from earbench.app.components.tab_sync import TabSync
from earbench.app.page.closed_pages import forget_closed_pages
from earbench.app.page.quick_statuses import serve_quick_statuses
from earbench.app.page.stale_pages import StalePages
from earbench.app.tabs.ablations.tab import AblationsTab
from earbench.app.tabs.compare.tab import CompareTab, load_first_choices, prepare_example
from earbench.app.tabs.evaluate.tab import EvaluateTab
from earbench.app.tabs.gates.tab import GatesTab
from earbench.app.tabs.results.tab import results_tab
from earbench.app.tabs.runs.tab import RunsTab
from earbench.app.tabs.studies import routes as study_routes
from earbench.app.tabs.studies.tab import studies_tab
from earbench.app.templating import render

_UPLOAD_LIFETIME = (600, 6 * 3600)  # seconds: how often uploads are swept, and how old they may get


def _theme() -> gr.themes.Base:
    return gr.themes.Base(
        primary_hue="teal",
        neutral_hue="zinc",
        radius_size="sm",
        spacing_size="md",
        text_size="md",
        font=("Inter", "system-ui", "sans-serif"),
        font_mono=("ui-monospace", "monospace"),
    ).set(
        body_background_fill="*neutral_100",
        body_text_color_subdued="*neutral_500",
        block_border_width="0px",
        block_padding="0px",
        block_background_fill="transparent",
        block_background_fill_dark="transparent",
        block_title_text_size="*text_sm",
        block_title_text_weight="600",
        input_background_fill="white",
        input_background_fill_dark="*neutral_900",
        input_border_width="1px",
        checkbox_background_color_selected="*primary_600",
        checkbox_background_color_selected_dark="*primary_600",
        checkbox_border_color_selected="*primary_600",
        checkbox_border_color_selected_dark="*primary_600",
        slider_color="*primary_600",
    )


def _tab(label: str) -> gr.Tab:
    """Links name it by its id, and address.js finds it by its element's."""
    return gr.Tab(label, id=label.lower(), elem_id=f"{label.lower()}-tab")


def _prepare_matplotlib() -> None:
    """Gradio asks for its backend before each event. Finding one would hold up the first event for a second."""
    import matplotlib

    matplotlib.use("agg")


def create_workbench(uploads: Path, background: Executor) -> FastAPI:
    # Gradio reads these as it goes. Its default folder is shared by all users of the computer.
    os.environ.update(GRADIO_TEMP_DIR=str(uploads), GRADIO_ANALYTICS_ENABLED="False")
    with gr.Blocks(title="earbench", analytics_enabled=False, fill_width=True, delete_cache=_UPLOAD_LIFETIME) as page:
        gr.HTML(render("page/masthead.html"), apply_default_css=False, elem_id="masthead", js_on_load=None)
        tabs = gr.Tabs(elem_id="tabs")
        sync = TabSync(tabs)  # outside the block below, where Gradio would count its state as a tab
        links = Links(tabs, sync)
        with tabs:
            with _tab("Compare") as tab:
                compare = CompareTab(links.followed.change)
                synced, linked = [compare.synced(tab)], [compare.linked(tab)]
            with _tab("Gates") as tab:
                gates = GatesTab()
                synced.append(gates.synced(tab))
                linked.append(gates.linked(tab))
            with _tab("Evaluate") as tab:
                evaluate = EvaluateTab(tab, sync, compare, uploads)
                synced.append(evaluate.synced)
                linked.append(evaluate.linked(tab))
            with _tab("Runs") as tab:
                runs = RunsTab(tab, sync, compare, gates)
            with _tab("Ablations") as tab:
                AblationsTab(tab, sync, compare, gates)
                linked.append(LinkedTab(tab))
            with _tab("Studies") as tab:
                synced.append(studies_tab(tab))
                linked.append(LinkedTab(tab))
            with _tab("Results") as tab:
                results_tab(tab)
                linked.append(LinkedTab(tab))
        runs.rest_during([other.tab for other in linked])
        sync.connect(synced)
        links.connect([*linked, runs.linked()])
        stale_pages = StalePages(forget_closed_pages(page))

    app = FastAPI(openapi_url=None)
    refusal = [Depends(stale_pages.refuse)]
    app.add_api_route("/alive", lambda: None, status_code=204, dependencies=refusal)
    app.include_router(media.router)
    app.include_router(study_routes.router)
    serve_quick_statuses(app)
    gr.mount_gradio_app(
        app,
        page,
        "/",
        theme=_theme(),
        head=render("page/head.html", stale_pages=stale_pages, stylesheets=assets.workbench_stylesheets()),
        app_kwargs={"dependencies": refusal},
        favicon_path=str(assets.ROOT / "page/icon.svg"),
        footer_links=[],
        max_file_size=MAX_UPLOAD_BYTES,
        run_history=False,
        show_error=False,
        ssr_mode=False,
        enable_monitoring=False,
        mcp_server=False,
    )
    # One after the other, and only now, since threads would take turns with building the page.
    background.submit(_prepare_matplotlib)
    background.submit(prepare_example)
    background.submit(load_first_choices)
    return app
