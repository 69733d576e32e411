# make [ARCH=sm_90] [OUT=.]
ARCH ?= sm_90
OUT ?= .
NVCC = nvcc -O3 -std=c++17 -arch=$(ARCH)

all: $(OUT)/nbody $(OUT)/events

$(OUT)/nbody: nbody.cu $(OUT)/kernels-0.o $(OUT)/kernels-1.o galaxy.h meter.h nbody.h
	$(NVCC) $(filter-out %.h,$^) -ldl -o $@

$(OUT)/kernels-%.o: kernels.cu nbody.h
	$(NVCC) -DFLUSH=$* -ftz=$(if $(filter 1,$*),true,false) -c $< -o $@

$(OUT)/events: events.cu meter.h
	$(NVCC) $< -ldl -o $@
