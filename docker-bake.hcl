# `docker buildx bake TARGET`. See docs/deploy.md.

variable "IMAGE" {
  description = "The start of each image's name, with your registry before it if it is to be pushed"
  default     = "localhost/warplight"
}

variable "TAG" {
  default = "dev"
}

group "default" {
  targets = ["export"]
}

group "images" {
  targets = ["runtime", "command"]
}

target "_both" {
  platforms = ["linux/amd64", "linux/arm64"]
}

target "export" {
  inherits = ["_both"]
  target   = "export"
  output   = ["type=local,dest=dist,platform-split=false"]
}

target "runtime" {
  inherits = ["_both"]
  target   = "runtime"
  tags     = ["${IMAGE}-agent:${TAG}"]
}

target "command" {
  inherits = ["_both"]
  target   = "command"
  tags     = ["${IMAGE}:${TAG}"]
}

# PyTorch publishes each release for a few CUDA versions only, and these images for x86-64.
target "pytorch-test" {
  matrix = {
    pair = [
      { torch = "2.1.2", cuda = "11.8", cudnn = "8" },
      { torch = "2.1.2", cuda = "12.1", cudnn = "8" },
      { torch = "2.5.1", cuda = "11.8", cudnn = "9" },
      { torch = "2.5.1", cuda = "12.4", cudnn = "9" },
      { torch = "2.8.0", cuda = "12.6", cudnn = "9" },
      { torch = "2.8.0", cuda = "12.9", cudnn = "9" },
      { torch = "2.9.1", cuda = "12.8", cudnn = "9" },
      { torch = "2.9.1", cuda = "13.0", cudnn = "9" },
    ]
  }
  name      = replace("torch-${pair.torch}-cuda-${pair.cuda}", ".", "_")
  target    = "pytorch-test"
  platforms = ["linux/amd64"]
  tags      = ["${IMAGE}-test:torch-${pair.torch}-cuda-${pair.cuda}"]
  args = {
    PYTORCH_IMAGE = "pytorch/pytorch:${pair.torch}-cuda${pair.cuda}-cudnn${pair.cudnn}-runtime"
  }
}
