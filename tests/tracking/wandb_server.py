"""Just enough of W&B's server, on loopback, for the real client to upload to."""

import gzip
import json
import re
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class WandbServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = defaultdict(lambda: defaultdict(dict))
        self.groups, self.requests = {}, []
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
        return {
            "id": run,
            "name": run,
            "displayName": run,
            "project": {"id": "1", "name": "project", "entity": {"id": "1", "name": "entity"}},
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
            self.groups[run] = variables.get("groupName") or self.groups.get(run)
            return {"upsertBucket": {"bucket": self.bucket(run), "inserted": True}}
        if "RunResumeStatus" in query:
            return {
                "model": {"id": "1", "bucket": self.bucket(run) if run in self.groups else None}
            }
        if "createRunFiles" in query:
            return {"createRunFiles": {"runID": "1", "uploadHeaders": [], "files": []}}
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
        answer = {}
        if self.path == "/graphql":
            request = json.loads(body)
            answer = {"data": self.server.answer(request["query"], request.get("variables") or {})}
        elif stream := re.fullmatch(r"/files/.*/(.*)/file_stream", self.path):
            for name, chunk in json.loads(body).get("files", {}).items():
                self.server.files[stream[1]][name].update(
                    enumerate(chunk["content"], chunk["offset"])
                )
        reply = json.dumps(answer).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *_):
        self.server.requests.append(self.requestline)
