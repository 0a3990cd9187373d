# A small C++ build: four translation units of different weight.
objects = map.o sstream.o future.o random.o

all: $(objects)

$(objects): %.o:
	echo '#include <$*>' | g++ -O1 -c -x c++ - -o $@
