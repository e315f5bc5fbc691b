# `make sanitize` runs the unit and bare-metal tests under ASan with UBSan, and then under TSan. `make
# sanitize-short` leaves out all but one of those that need the lab. Each build has its own directory.

SANITIZERS := asan tsan
asan_FLAGS := -fsanitize=address,undefined -fno-sanitize-recover=all -static-libasan -static-libubsan
tsan_FLAGS := -fsanitize=thread -static-libtsan
SANITIZED_TESTS := tests/test_unit.py tests/test_bare_metal.py tests/test_machine.py
SHORT_SANITIZED := test_unit or this_kvm or bare_guest or console_input or northbridge

.PHONY: sanitize sanitize-short $(SANITIZERS:%=sanitize-%)
sanitize:
	@for each in $(SANITIZERS); do $(MAKE) --no-print-directory sanitize-$$each || exit; done

sanitize-short:
	@$(MAKE) --no-print-directory sanitize TESTS="-k '$(SHORT_SANITIZED)'"

$(SANITIZERS:%=sanitize-%): sanitize-%:
	@$(MAKE) --no-print-directory -s BUILD=$(BUILD)/$* CFLAGS='-O1 -g $($*_FLAGS)' CPPFLAGS=-DSANITIZED \
		SANITIZED=1 sanitized-test

ifdef SANITIZED
$(BUILD)/vpmu: $(OBJ)/tests/sanitize/options.o

.PHONY: sanitized-test
sanitized-test: all guests units
	@rm -f /dev/shm/vpmu-finding.*
	@$(RUN_TESTS) $(SANITIZED_TESTS)
endif
