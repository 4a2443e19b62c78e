"""Serve a model to programs on this machine, and keep it current.

    python examples/serve.py MODEL [PORT]

Needs fastapi and uvicorn. It asks for no password, so it listens on the loopback address only.
While it runs, it is the only writer of MODEL.
"""

import sys
import threading
from copy import copy
from typing import Annotated, Any

import uvicorn
from fastapi import Body, FastAPI
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import JSONResponse

import nearkin

Rows = list[dict[str, Any]]


def serving(path):
    app, saving = FastAPI(), threading.Lock()
    app.state.model = nearkin.load(path)
    # Or a web page could reach the server through a name that it points at this machine.
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])

    def change(update):
        """Predictions go on meanwhile, and see a change only once it is saved."""
        with saving:
            model = update(copy(app.state.model))
            nearkin.save(model, path)
            app.state.model = model
        return {"rows": len(model.targets_)}

    @app.post("/predict")
    def predict(rows: Rows):
        return app.state.model.predict(rows).tolist() if rows else []

    @app.post("/rows")
    def add(rows: Rows, targets: Annotated[list[Any], Body()]):
        return change(lambda model: model.partial_fit(rows, targets))

    @app.delete("/rows/{row_id:path}")  # an id may hold slashes
    def forget(row_id: str):
        return change(lambda model: model.forget(row_id))

    @app.exception_handler(nearkin.InputError)
    def refuse(request, error):
        return JSONResponse({"detail": str(error)}, 422)

    return app


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    port = int(sys.argv[2]) if sys.argv[2:] else 8000
    uvicorn.run(serving(sys.argv[1]), host="127.0.0.1", port=port)
