"""A gRPC client to copy. It needs only `pip install tensorflow-serving-api pillow`.

python client.py HOST:PORT painting.png mask.png restored.png    (8-bit; the mask is white where paint is lost)
"""

import sys
from pathlib import Path

import grpc
import numpy as np
import tensorflow as tf
from PIL import Image, ImageOps
from tensorflow_serving.apis import predict_pb2, prediction_service_pb2_grpc

address, painting_path, mask_path, output_path = sys.argv[1:]
if Path(output_path).exists():
    sys.exit(f"{output_path} exists. Choose another name.")
image = np.array(ImageOps.exif_transpose(Image.open(painting_path)).convert("RGB"))
lost = np.array(Image.open(mask_path).convert("L")) > 127

request = predict_pb2.PredictRequest(model_spec={"name": "inpaint", "signature_name": "serving_default"})
request.inputs["image"].CopyFrom(tf.make_tensor_proto(image[None]))
request.inputs["mask"].CopyFrom(tf.make_tensor_proto(lost[None, ..., None].astype(np.uint8)))

# Python's gRPC receives at most 4 MiB unless told otherwise.
with grpc.insecure_channel(address, [("grpc.max_receive_message_length", -1)]) as channel:
    try:
        reply = prediction_service_pb2_grpc.PredictionServiceStub(channel).Predict(request, timeout=120)
    except grpc.RpcError as error:
        sys.exit(f"{error.code().name}: {error.details()}")
Image.fromarray(tf.make_ndarray(reply.outputs["restored"])[0]).save(output_path)
