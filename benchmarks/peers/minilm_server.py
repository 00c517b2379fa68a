"""Serves all-MiniLM-L6-v2 as OpenAI's /embeddings, on the port that is its argument.

uv run --no-project --with "onnxruntime,tokenizers<1,huggingface-hub" minilm_server.py 8765
"""

import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

MODEL = "Xenova/all-MiniLM-L6-v2"
tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
tokenizer.no_padding()
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"), options)


def embed(text: str) -> list[float]:
    ids = numpy.array([tokenizer.encode(text).ids])
    inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
    return list(session.run(None, inputs)[0][0].mean(axis=0).tolist())


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        texts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
        data = [{"index": at, "embedding": embed(text)} for at, text in enumerate(texts)]
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"data": data, "model": MODEL}).encode())


HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
