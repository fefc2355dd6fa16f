// A new schedule starts out in the browser's time zone, if the server knows that one.

const field = document.getElementById("id_time_zone");
const { timeZone } = Intl.DateTimeFormat().resolvedOptions();
if ([...field.list.options].some((each) => each.value === timeZone)) field.value = timeZone;
