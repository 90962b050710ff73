# Ranges and marks through NVTX.jl. Real nsys can record it.
using NVTX

NVTX.@annotate function solve(step)
    NVTX.@mark "converged" payload = step
end

const data = NVTX.Domain("data")

for step in 1:3
    NVTX.@range "step" color = 0xFF00FF00 begin
        NVTX.range_push(data; message = "load $step", category = 2, payload = 0.5)
        NVTX.range_pop(data)
        solve(step)
    end
end
