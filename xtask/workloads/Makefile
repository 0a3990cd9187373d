# A small C++ build: translation units of different weight.
headers = map sstream future random regex filesystem chrono complex fstream functional iomanip locale memory thread valarray
objects = $(foreach standard,17 20,$(headers:=.$(standard).o))

all: $(objects)

$(objects): %.o:
	echo '#include <$(basename $*)>' | g++ -std=c++$(subst .,,$(suffix $*)) -O1 -c -x c++ - -o $@
