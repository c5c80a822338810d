"""Starting MONAI Label so that nothing but this computer's own programs can reach the studies."""

import json
import os

from custom_nets.label_app.workspace import Workspace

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
        # By default any web page that the user opens could read the server's answers.
        MONAI_LABEL_CORS_ORIGINS=json.dumps([f"http://{HOST}:{port}"]),
        MLFLOW_DISABLE_TELEMETRY="true",
        PYTHONPATH=os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(workspace.app)])),
    )
    import uvicorn
    from fastapi.middleware.trustedhost import TrustedHostMiddleware
    from monailabel.app import app
    from monailabel.utils.others.generic import init_log_config

    app.add_middleware(TrustedHostMiddleware, allowed_hosts=[HOST, "localhost"])
    uvicorn.run(app, host=HOST, port=port, log_config=init_log_config(None, str(workspace.app), "app.log", "WARNING"))
