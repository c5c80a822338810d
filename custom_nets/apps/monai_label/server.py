"""Starting MONAI Label so that nothing but this computer's own programs can reach the studies."""

import os
from collections.abc import Awaitable, Callable

from custom_nets.apps.monai_label.workspace import Workspace
from custom_nets.apps.start_up import import_quickly

HOST = "127.0.0.1"


def serve(workspace: Workspace, port: int) -> None:
    # MONAI Label reads its settings on import, and hands them to its training process the same way.
    os.environ.update(
        MONAI_LABEL_APP_DIR=str(workspace.app),
        MONAI_LABEL_STUDIES=str(workspace.studies),
        MONAI_LABEL_SERVER_PORT=str(port),
        MONAI_LABEL_SESSION_PATH=str(workspace.app / "sessions"),
        MONAI_LABEL_AUTO_UPDATE_SCORING="false",
        MONAI_LABEL_TRACKING_ENABLED="false",
        MLFLOW_DISABLE_TELEMETRY="true",
        PYTHONPATH=os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(workspace.app)])),
    )
    import_quickly("monailabel.app", "custom_nets.apps.monai_label.app", lean=True)
    import uvicorn
    from fastapi import Request, Response
    from monailabel.app import app
    from monailabel.utils.others.generic import init_log_config

    @app.middleware("http")
    async def refuse_web_pages(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
        """MONAI Label would let any page that the user opens read studies and replace labels."""
        host = request.headers.get("host", "")
        local = host.partition(":")[0] in (HOST, "localhost")
        if local and request.headers.get("origin", f"http://{host}") == f"http://{host}":
            return await answer(request)
        return Response("this server answers only programs on its own computer", 403)

    uvicorn.run(app, host=HOST, port=port, log_config=init_log_config(None, str(workspace.app), "app.log", "WARNING"))
