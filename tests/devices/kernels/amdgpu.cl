// The double of HIP reads only the kernel's descriptor, so the body just has to use each parameter.
kernel void scale(global float* out, int count, global const float* in, float factor, long high,
                  double shift) {
  out[count] = in[count] * factor + (float)(high >> 32) + (float)shift;
}
