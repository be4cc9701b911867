# Any tag of tensorflow/serving. Its images are for amd64 only, and other processors emulate them.
ARG TF_SERVING_VERSION=2.21.0
FROM tensorflow/serving:${TF_SERVING_VERSION}
COPY models.config batching.config /config/
# The models are mounted at /models, so that a new export is picked up without a rebuild.
# REST's default deadline of 30 s is too short for the largest request on a small CPU.
ENTRYPOINT ["tensorflow_model_server", "--port=8500", "--rest_api_port=8501", "--rest_api_timeout_in_ms=120000", "--model_config_file=/config/models.config"]
