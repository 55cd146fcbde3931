"""Just enough of W&B's server, on loopback, for the real client to upload to."""

import gzip
import json
import re
import threading
import time
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class WandbServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = defaultdict(lambda: defaultdict(dict))
        self.groups, self.requests, self.upserts = {}, [], defaultdict(dict)
        self.exit_codes, self.deleted, self.artifacts = {}, {}, []
        self.artifacts_stall = False
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def environment(self):
        """As the proxy too, this server also catches what is meant for any other host."""
        return {"WANDB_BASE_URL": self.url, "HTTPS_PROXY": self.url, "WANDB_API_KEY": "0" * 40}

    def history(self, run):
        return [
            json.loads(line) for _, line in sorted(self.files[run]["wandb-history.jsonl"].items())
        ]

    def bucket(self, run):
        history, summary = self.history(run), self.files[run]["wandb-summary.json"]
        project = self.upserts[run].get("project", "project")
        return {
            "id": run,
            "name": run,
            "displayName": run,
            "project": {"id": "1", "name": project, "entity": {"id": "1", "name": "entity"}},
            "config": "{}",
            "wandbConfig": '{"t": 1}',
            "summaryMetrics": summary[max(summary)] if summary else "{}",
            "historyLineCount": len(history),
            "historyTail": json.dumps([json.dumps(row) for row in history[-1:]]),
            "logLineCount": 0,
            "eventsLineCount": 0,
            "eventsTail": "[]",
            "tags": [],
        }

    def answer(self, query, variables):
        run = variables.get("name")
        if "upsertBucket" in query:
            self.upserts[run] |= {key: value for key, value in variables.items() if value}
            self.groups[run] = variables.get("groupName") or self.groups.get(run)
            return {"upsertBucket": {"bucket": self.bucket(run), "inserted": True}}
        if "RunResumeStatus" in query:
            return {
                "model": {"id": "1", "bucket": self.bucket(run) if run in self.groups else None}
            }
        if "createRunFiles" in query:
            return {"createRunFiles": {"runID": "1", "uploadHeaders": [], "files": []}}
        if "query ArtifactType" in query:
            return {"project": None}
        if "createArtifact(" in query:
            if self.artifacts_stall:
                time.sleep(60)
            self.artifacts.append(variables["input"]["artifactCollectionName"])
            # As W&B answers for content that it has, which spares us its file store.
            return {"createArtifact": {"artifact": {"id": "1", "state": "COMMITTED"}}}
        if "upsertView" in query:
            self.view = json.loads(variables["spec"])
            return {"upsertView": {"view": {"id": "1", "name": run}, "inserted": True}}
        return {
            "viewer": {"id": "1", "entity": "entity", "username": "user", "teams": {"edges": []}}
        }


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers.get("Content-Encoding") == "gzip":
            body = gzip.decompress(body)
        answer, status = {}, 200
        if self.path == "/graphql":
            request = json.loads(body)
            query, variables = request["query"], request.get("variables") or {}
            if "upsertBucket" in query and variables["name"] in self.server.deleted:
                status = self.server.deleted[variables["name"]]
                answer = {"errors": [{"message": "run was previously created and deleted"}]}
            else:
                answer = {"data": self.server.answer(query, variables)}
        elif stream := re.fullmatch(r"/files/.*/(.*)/file_stream", self.path):
            request = json.loads(body)
            if request.get("complete"):
                self.server.exit_codes[stream[1]] = request["exitcode"]
            for name, chunk in request.get("files", {}).items():
                self.server.files[stream[1]][name].update(
                    enumerate(chunk["content"], chunk["offset"])
                )
        reply = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *_):
        self.server.requests.append(self.requestline)
