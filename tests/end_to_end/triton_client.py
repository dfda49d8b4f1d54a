"""Calls a server with the stock tritonclient, which lives in another Python than the tests.

Reads a JSON list of [method, options] and prints what each call gave.
"""

import json
import sys

import numpy as np
import tritonclient.grpc as triton
from tritonclient.utils import InferenceServerException, triton_to_np_dtype

client = triton.InferenceServerClient(sys.argv[1], channel_args=[("grpc.enable_http_proxy", 0)])


def infer(nodes, datatype="INT64", input_name="nodes", output_name="output", classes=0, **options):
    ids = np.array(nodes, triton_to_np_dtype(datatype))
    tensor = triton.InferInput(input_name, ids.shape, datatype).set_data_from_numpy(ids)
    wanted = triton.InferRequestedOutput(output_name, classes)
    result = client.infer(inputs=[tensor], outputs=[wanted], **options)
    return result.get_response(as_json=True) | {"rows": result.as_numpy("output").tolist()}


def call(method, options):
    try:
        return infer(**options) if method == "infer" else getattr(client, method)(**options)
    except InferenceServerException as error:
        return f"{error.status().partition('.')[2]}: {error.message()}"


json.dump([call(*each) for each in json.load(sys.stdin)], sys.stdout)
