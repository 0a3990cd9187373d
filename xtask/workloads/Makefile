# A small C++ build: four translation units of different weight.
all: map.o sstream.o future.o random.o

%.o:
	echo '#include <$*>' | g++ -O1 -c -x c++ - -o $@
